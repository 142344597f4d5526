"""Audit entries, worded as their events declare. An action that is not declared is still shown, by its name."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from incidents.alerts.events import INCIDENT_ABSORB, INCIDENT_MERGE, INCIDENT_SPLIT
from incidents.core.views import effect_words
from incidents.models.titles import display_names
from incidents.registry import EVENTS
from lineage.core.complaints import read_complaint
from lineage.reports.phrases import complaint_sentence

REGROUPINGS = (INCIDENT_MERGE, INCIDENT_ABSORB, INCIDENT_SPLIT)
REFUSED = ".refused"


class Words(NamedTuple):
    text: str
    tone: str
    detail: str


def describe_entry(action: str, after: dict[str, Any], plan: int | None, incident: int | None) -> Words:
    """`plan` is the entry's subject, if that is a plan. `incident` is the one whose timeline shows the entry."""
    reason = str(after.get("reason", ""))
    if action.endswith(REFUSED):
        return Words(_refusal(action.removesuffix(REFUSED), plan), "bad", reason)
    event = EVENTS.get(action)
    if event is None:
        return Words(action.replace(".", ": ", 1).replace("_", " ").capitalize(), "neutral", reason)
    wording = event.variant if event.variant and event.variant.when(after, incident) else event
    text = wording.text.format(**placeholders(action, after, plan, incident))
    return Words(text, wording.tone, _detail(after, event.detail))


def placeholders(action: str, after: dict[str, Any], plan: int | None, incident: int | None) -> dict[str, object]:
    """What the text of an event can refer to."""
    effect_type = str(after.get("type"))
    intent = effect_words.intent(effect_type)
    return {
        "plan": plan,
        "other": other_incident(action, after, incident),
        "alerts": counted(after.get("alerts", 0), "alert"),
        "assignee": after.get("assignee"),
        "to": after.get("to"),
        "severity": after.get("severity"),
        "until": _format_time(after.get("until")),
        "target": _asset_names(after, "targets", "target"),
        "assets": _asset_names(after, "assets", "asset", "deployment"),
        "done": effect_words.past_tense(effect_type),
        "intent": intent[0].lower() + intent[1:],
    }


def _refusal(action: str, plan: int | None) -> str:
    attempt = action.rpartition(".")[2]
    if action in EVENTS and EVENTS[action].attempt:
        attempt = EVENTS[action].attempt
    if plan:
        attempt += f" plan {plan}"
    return f"Refused an attempt to {attempt}"


def _detail(after: dict[str, Any], field: str) -> str:
    detail = str(after.get(field) or effect_words.outcome(after.get("result") or {}))
    complaint = read_complaint(after.get("complaint"))
    if complaint and after.get("status") != "resolved":
        return f"{detail}\n{complaint_sentence(complaint, after.get('column'))}".strip()
    return detail


def other_incident(action: str, after: dict[str, Any], incident: int | None) -> int | None:
    """The other party to a merge or a split."""
    numbers = (after.get("from"), after.get("into")) if action in REGROUPINGS else ()
    return next((number for number in numbers if number not in (None, incident)), None)


def counted(number: object, noun: str) -> str:
    if not isinstance(number, int):
        return f"{noun}s"
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _format_time(stamp: Any) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC" if stamp else ""


def _asset_names(after: dict[str, Any], *fields: str) -> str:
    """The names in the first of these fields that the entry has. It may hold one URN or a list."""
    urns: Any = next((after[field] for field in fields if after.get(field)), [])
    return display_names(urns if isinstance(urns, list) else [str(urns)], 2)
