"""A topic's audit entries, for people. Alerts that came in a row are one event, so that a storm buries nothing."""

from datetime import datetime

from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, Count, Func, IntegerField, Max, Min, Q, QuerySet, Value
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.urls import reverse
from msgspec import Struct
from msgspec.structs import replace

from approvals.models import AuditEntry
from incidents.models.incidents import incident_id
from incidents.web.event_words import counted, other_incident, worded
from incidents.web.paging import Page, paginate

PAGE_SIZE = 40
RECEIPT = "alert.receive"
# The entry beside each of these says the same.
REDUNDANT = ("effect.sending", "plan.running", "plan.rejected")
ACTORS = {"system": "Headwater", "anonymous": "Someone not signed in"}
CHANNELS = {"api": "the API", "cli": "the command line", "slack": "Slack", "pagerduty": "PagerDuty"}


class Event(Struct, frozen=True, kw_only=True):
    at: datetime
    who: str
    channel: str
    text: str
    detail: str
    tone: str
    link: str
    comment: bool
    # When the first of a run of alerts came.
    since: datetime | None = None


class Timeline(Struct, frozen=True):
    events: list[Event]
    page: Page[AuditEntry]


def timeline(request: HttpRequest, topic: str, *only: Q) -> Timeline:
    """Newest first. Alerts take up none of a page's rows."""
    entries = AuditEntry.objects.filter(*only, topic=topic).exclude(action__in=REDUNDANT)
    page = paginate(request, entries.exclude(action=RECEIPT), PAGE_SIZE, name="events_")
    events = {entry.pk: _event(entry) for entry in page.rows} | _runs(entries, page)
    return Timeline([events[pk] for pk in sorted(events, reverse=True)], page)


def _runs(entries: QuerySet[AuditEntry], page: Page[AuditEntry]) -> dict[int, Event]:
    """The alerts between each of the page's entries and the next, by the id of the last."""
    marks = sorted(entry.pk for entry in page.rows)
    if not marks:
        return {}
    receipts = entries.filter(action=RECEIPT, pk__gt=marks[0] if page.next else 0)
    if page.previous and (newer := entries.exclude(action=RECEIPT).filter(pk__gt=marks[-1]).order_by("pk").first()):
        receipts = receipts.filter(pk__lt=newer.pk)
    bounds = Cast(Value(marks), ArrayField(BigIntegerField()))
    gaps = receipts.annotate(gap=Func("pk", bounds, function="width_bucket", output_field=IntegerField()))
    runs = gaps.values("gap", "after__status").annotate(count=Count("pk"), last=Max("pk"), since=Min("at"))
    last, found = AuditEntry.objects.in_bulk([run["last"] for run in runs]), {}
    for run in runs:
        entry = last[run["last"]]
        found[entry.pk] = event = _event(entry)
        if run["count"] > 1:
            verb = "resolved by their senders" if run["after__status"] == "resolved" else "received"
            found[entry.pk] = replace(
                event,
                text=f"{counted(run['count'], 'alert')} {verb}",
                detail=event.detail and f"The last: {event.detail}",
                link=reverse("web:alerts", args=[incident_id(entry.topic)]),
                since=run["since"] if run["since"] < entry.at else None,
            )
    return found


def _event(entry: AuditEntry) -> Event:
    after = entry.after if isinstance(entry.after, dict) else {}
    kind, _, number = entry.subject.partition(":")
    plan, incident = int(number) if kind == "plan" and number.isdecimal() else None, incident_id(entry.topic)
    text, tone, detail = worded(entry.action, after, plan, incident)
    link = reverse("web:plan", args=[plan]) if plan and entry.action == "plan.propose" else ""
    if other := other_incident(entry.action, after, incident):
        link = reverse("web:incident", args=[other])
    return Event(
        at=entry.at,
        who=ACTORS.get(entry.actor, entry.actor),
        channel=CHANNELS.get(entry.channel, ""),
        text=text,
        detail=detail,
        tone=tone,
        link=link,
        comment=entry.action == "incident.comment",
    )
