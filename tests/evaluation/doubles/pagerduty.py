"""PagerDuty for tests: the Events API, the REST routes that Headwater uses, signed V3 webhooks, and faults."""

import hmac
import json
import re
import secrets
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from evaluation.doubles.pagerduty import EVENTS_PATH, Answer, Json, Page, PagerDutyEvents, Reply, error

REQUESTS_A_MINUTE = 960
MOST_NOTES = 2000
SERVICE = {"id": "PSERV01", "type": "service_reference", "summary": "Data platform"}
INTEGRATION = {"id": "PINTEG1", "type": "inbound_integration_reference", "summary": "Events API V2"}
ACCOUNT_USER = {"id": "PBOT001", "type": "user_reference", "summary": "Headwater", "email": "headwater@example.com"}


@dataclass
class Fault:
    """`status` 0 does what was asked, and hangs up without an answer."""

    status: int
    times: int
    path: str
    reset: int | None


class PagerDuty(PagerDutyEvents):
    """`environment` is for paging alone. Notes and REST updates also need `api_key`, and ACCOUNT_USER's address."""

    def __init__(self) -> None:
        super().__init__()
        self.api_key = secrets.token_hex(16)
        self.requests: list[tuple[str, str]] = []
        # Webhooks that are due, oldest first.
        self.webhooks: deque[Json] = deque()
        self.faults: list[Fault] = []

    def fail(self, status: int, times: int = 1, path: str = "", reset: int | None = None) -> None:
        """The next requests whose method and path contain `path`."""
        self.faults.append(Fault(status, times, path, reset))

    def sign(self, body: bytes) -> str:
        return "v1=" + hmac.new(self.secret.encode(), body, "sha256").hexdigest()

    def trigger(self, payload: Json, routing_key: str = "m" * 32, dedup_key: str = "") -> Page:
        """As a monitor would."""
        with self._lock:
            page = super().trigger(payload, routing_key, dedup_key)
            self.announce("triggered", page, INTEGRATION)
        return page

    def move(self, page: Page, status: str, agent: Json | None = INTEGRATION) -> None:
        if page.status != status:
            event = "reopened" if page.status == "resolved" else status
            page.status = status
            self.announce(event, page, agent)

    def annotate(self, page: Page, content: str, agent: Json | None) -> None:
        page.notes.append(content)
        note = {"id": f"N{len(page.notes)}", "type": "incident_note", "content": content, "trimmed": False}
        self.announce("annotated", page, agent, {**note, "incident": {"id": page.id, "type": "incident_reference"}})

    def announce(self, what: str, page: Page, agent: Json | None, data: Json | None = None) -> None:
        event = {
            "id": secrets.token_hex(13),
            "event_type": f"incident.{what}",
            "resource_type": "incident",
            "occurred_at": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "agent": agent,
            "client": None,
            "data": data or {**_incident_json(page), "incident_key": page.dedup_key, "resolve_reason": None},
        }
        self.webhooks.append({"event": event})

    def answer(self, method: str, target: str, headers: Any, body: bytes) -> Reply:
        path = urlsplit(target).path
        with self._lock:
            self.requests.append((method, path))
            fault = self._take_fault(f"{method} {path}")
            if fault and fault.status:
                return Reply(*error(fault.status, "Injected fault"), fault.reset)
            reply = super().answer(method, target, headers, body)
        reset = 60 if reply.status == 429 and path != EVENTS_PATH else None
        return Reply(0 if fault else reply.status, reply.body, reset)

    def route(self, method: str, target: str, headers: Any, body: bytes) -> Answer:
        url = urlsplit(target)
        if (method, url.path) == ("POST", EVENTS_PATH):
            return super().route(method, target, headers, body)
        return self._rest(method, url.path, dict(parse_qsl(url.query)), headers, json.loads(body or "{}"))

    def _take_fault(self, request: str) -> Fault | None:
        for fault in self.faults:
            if fault.times and fault.path in request:
                fault.times -= 1
                return fault
        return None

    def _rest(self, method: str, path: str, query: dict[str, str], headers: Any, body: Json) -> Answer:
        if headers.get("Authorization") != f"Token token={self.api_key}":
            return error(401, "Unauthorized")
        if self._throttled(self.api_key, REQUESTS_A_MINUTE):
            return error(429, "Rate Limit Exceeded")
        if method != "GET" and headers.get("From") != ACCOUNT_USER["email"]:
            return error(400, "You must specify a user's email address in the From header to perform this action")
        if method == "GET" and path in ("/incidents", "/users", "/users/me"):
            return self._search(path, query)
        if route := re.fullmatch(r"/incidents/(\w+)(/alerts|/notes|)", path):
            for page in self.pages:
                if page.id == route[1]:
                    return self._incident(f"{method} {route[2]}".strip(), page, query, body)
        return error(404)

    def _search(self, path: str, query: dict[str, str]) -> Answer:
        if path == "/incidents":
            incidents = [
                _incident_json(page) for page in self.pages if query.get("incident_key") in (None, page.dedup_key)
            ]
            return _listing("incidents", incidents, query)
        if path == "/users":
            return _listing("users", [ACCOUNT_USER] if query.get("query", "") in ACCOUNT_USER["email"] else [], query)
        return error(400, "An account-level access token does not identify a user")

    def _incident(self, route: str, page: Page, query: dict[str, str], body: Json) -> Answer:
        match route:
            case "GET":
                return 200, {"incident": _incident_json(page)}
            case "PUT" if body["incident"]["type"] in ("incident", "incident_reference"):
                if (status := body["incident"]["status"]) not in ("triggered", "acknowledged", "resolved"):
                    raise ValueError(status)
                self.move(page, status, ACCOUNT_USER)
                return 200, {"incident": _incident_json(page)}
            case "GET /alerts":
                details = {"type": "alert_body", "details": page.payload.get("custom_details")}
                alert = {"id": f"A{page.id}", "type": "alert", "alert_key": page.dedup_key, "body": details}
                return _listing("alerts", [{**alert, "severity": page.payload.get("severity")}], query)
            case "GET /notes":
                return 200, {"notes": [{"content": content} for content in page.notes]}
            case "POST /notes" if body["note"]["content"] and len(page.notes) < MOST_NOTES:
                self.annotate(page, body["note"]["content"], ACCOUNT_USER)
                return 200, {"note": {"id": f"N{len(page.notes)}", "content": page.notes[-1]}}
        return error(400, "Invalid Input Provided")


def _listing(name: str, items: list[Json], query: dict[str, str]) -> Answer:
    limit = min(int(query.get("limit", 25)), 100)
    offset = int(query.get("offset", 0))
    return 200, {name: items[offset:][:limit], "limit": limit, "offset": offset, "more": offset + limit < len(items)}


def _incident_json(page: Page) -> Json:
    return {
        "id": page.id,
        "type": "incident",
        "title": page.payload["summary"],
        "status": page.status,
        "urgency": "high",
        "priority": None,
        "service": SERVICE,
        "html_url": f"https://example.pagerduty.com/incidents/{page.id}",
    }
