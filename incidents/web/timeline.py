"""A topic's audit entries, worded for people. An action that is not listed here is still shown, by its name."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from msgspec import Struct

from approvals.models import AuditEntry
from incidents.web import wording
from incidents.web.paging import Page, paginate
from lineage.core.urns import name_of

PAGE_SIZE = 40
# The entry beside each of these says the same.
REDUNDANT = ("effect.sending", "plan.running", "plan.rejected")
# The words, the tone, and the field of `after` that adds to them.
EVENTS = {
    "alert.receive": ("Alert received", "warn", "title"),
    "incident.open": ("Incident opened", "neutral", ""),
    "incident.acknowledge": ("Acknowledged", "neutral", "reason"),
    "incident.diagnose": ("New diagnosis asked for", "neutral", "reason"),
    "incident.diagnosing": ("Diagnosis started", "neutral", ""),
    "incident.diagnosed": ("Cause found", "info", "summary"),
    "incident.healthy": ("Found healthy", "good", "summary"),
    "incident.inconclusive": ("Diagnosis inconclusive", "warn", "summary"),
    "incident.overrule": ("Diagnosis overruled", "warn", "reason"),
    "watch.report": ("Found by a watch", "warn", "watch"),
    "incident.failed": ("Diagnosis failed", "bad", "reason"),
    "incident.resolve": ("Incident resolved", "good", "reason"),
    "incident.reopen": ("Incident reopened", "warn", "reason"),
    "plan.propose": ("Plan {plan} proposed", "info", "title"),
    "plan.approve": ("Approval given for plan {plan}", "good", "reason"),
    "plan.approved": ("Plan {plan} has the approvals it needs", "neutral", ""),
    "plan.reject": ("Plan {plan} rejected; nothing was written", "bad", "reason"),
    "plan.expired": ("Plan {plan} expired; nothing was written", "neutral", "reason"),
    "plan.superseded": ("Plan {plan} superseded; nothing was written", "neutral", "reason"),
    "plan.applied": ("Plan {plan} applied and verified", "good", ""),
    "plan.failed": ("Plan {plan} failed", "bad", "reason"),
    "effect.applied": ("{deed} {target}", "good", ""),
    "effect.skipped": ("Not needed: {intent} {target}", "neutral", ""),
    "effect.uncertain": ("Sent, but not confirmed: {intent} {target}", "warn", "error"),
    "effect.failed": ("Could not {intent} {target}", "bad", "error"),
}
# What was tried, where the action's own last word does not say it.
ATTEMPTS = {"incident.diagnose": "diagnose again"}
ACTORS = {"system": "Headwater", "anonymous": "Someone not signed in"}
CHANNELS = {"api": "the API", "cli": "the command line", "slack": "Slack", "pagerduty": "PagerDuty"}


class Event(Struct, frozen=True, kw_only=True):
    at: datetime
    who: str
    channel: str
    text: str
    detail: str
    tone: str
    plan: int | None


class Timeline(Struct, frozen=True):
    events: list[Event]
    page: Page[AuditEntry]


def timeline(request: HttpRequest, topic: str, *, subject: str = "") -> Timeline:
    """Newest first."""
    entries = AuditEntry.objects.filter(topic=topic).exclude(action__in=REDUNDANT)
    page = paginate(request, entries.filter(subject=subject) if subject else entries, PAGE_SIZE, name="events_")
    return Timeline([_event(entry) for entry in page.rows], page)


def _event(entry: AuditEntry) -> Event:
    after = entry.after if isinstance(entry.after, dict) else {}
    kind, _, number = entry.subject.partition(":")
    plan = int(number) if kind == "plan" and number.isdecimal() else None
    text, tone, detail = _words(entry.action, after, plan)
    return Event(
        at=entry.at,
        who=ACTORS.get(entry.actor, entry.actor),
        channel=CHANNELS.get(entry.channel, ""),
        text=text,
        detail=detail,
        tone=tone,
        plan=plan if entry.action == "plan.propose" else None,
    )


def _words(action: str, after: dict[str, Any], plan: int | None) -> tuple[str, str, str]:
    if (tried := action.removesuffix(".refused")) != action:
        what = ATTEMPTS.get(tried, tried.rpartition(".")[2]) + (f" plan {plan}" if plan else "")
        return f"Refused an attempt to {what}", "bad", str(after.get("reason", ""))
    if action == "alert.receive" and after.get("status") == "resolved":
        return "Alert resolved by its sender", "good", str(after.get("title", ""))
    if action not in EVENTS:
        return action.replace(".", ": ", 1).replace("_", " ").capitalize(), "neutral", str(after.get("reason", ""))
    template, tone, field = EVENTS[action]
    kind, target = str(after.get("type")), name_of(str(after.get("target")))
    intent = wording.intent(kind)
    text = template.format(plan=plan, target=target, deed=wording.deed(kind), intent=intent[0].lower() + intent[1:])
    return text, tone, str(after.get(field) or wording.outcome(after.get("result") or {}))
