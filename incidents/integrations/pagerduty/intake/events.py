"""Reading a V3 webhook. Any field may be missing or of another type, and none of that is an error."""

import json
from datetime import datetime
from typing import Any

from msgspec import Struct

from approvals.canonical import storable_text

Json = dict[str, Any]


class Event(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    at: datetime | None
    incident: str
    # Empty unless a person did it.
    user_id: str
    agent: str
    data: Json


def read_event(body: bytes) -> Event | None:
    try:
        event = part(json.loads(body), "event")
    except (ValueError, RecursionError):
        return None
    if not event:
        return None
    data = part(event, "data")
    agent = part(event, "agent")
    return Event(
        id=text(event, "id"),
        type=text(event, "event_type"),
        at=_parse_time(text(event, "occurred_at")),
        incident=text(data if data.get("type") == "incident" else part(data, "incident"), "id")[:64],
        user_id=text(agent, "id")[:64] if agent.get("type") == "user_reference" else "",
        agent=(text(agent, "summary") or text(agent, "id"))[:200],
        data=data,
    )


def part(document: object, *names: str) -> Json:
    """The object at that path of keys, or an empty one."""
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def text(document: Json, name: str) -> str:
    value = document.get(name)
    return storable_text(str(value)) if isinstance(value, str | int | float) else ""


def _parse_time(written: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return None
    return moment if moment.tzinfo and 2000 < moment.year < 3000 else None
