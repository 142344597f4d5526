"""A topic's audit entries as a timeline. Consecutive alerts are one event, so that a storm hides nothing else."""

from datetime import datetime

from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, Count, Func, IntegerField, Max, Min, Q, QuerySet, Subquery, Value
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.urls import reverse
from msgspec import Struct
from msgspec.structs import replace

from approvals.models import AuditEntry
from incidents.alerts.events import ALERT_RECEIVE
from incidents.core.events import INCIDENT_COMMENT, PLAN_PROPOSE
from incidents.core.views.event_words import counted, describe_entry, other_incident
from incidents.integrations.slack.events import SLACK_UPDATE
from incidents.models import Incident
from incidents.models.incidents import KEY_PREFIX, incident_id
from incidents.registry import EVENTS
from incidents.web.paging import Page, paginate

PAGE_SIZE = 40
HIDDEN = [action for action, event in EVENTS.items() if not event.on_timeline]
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
    wanted = AuditEntry.objects.filter(*only)
    entries = wanted.filter(topic=topic).exclude(action__in=(*HIDDEN, ALERT_RECEIVE))
    # Slack's message is edited after almost every entry, and only the last edit still shows there.
    edits = entries.filter(action=SLACK_UPDATE)
    entries = entries.exclude(action=SLACK_UPDATE, pk__lt=Subquery(edits.order_by("-pk").values("pk")[:1]))
    page = paginate(request, entries, PAGE_SIZE, name="events_")
    events = {entry.pk: _event(entry) for entry in page.rows}
    if page.rows and (incident := incident_id(topic)):
        alert_entries = _alert_entries(incident, wanted, entries, page)
        events |= _group_alerts(incident, alert_entries, sorted(events))
    return Timeline([events[pk] for pk in sorted(events, reverse=True)], page)


def _alert_entries(
    incident: int, wanted: QuerySet[AuditEntry], entries: QuerySet[AuditEntry], page: Page[AuditEntry]
) -> QuerySet[AuditEntry]:
    """The alerts that were received after this page's oldest entry and before any entry of a newer page."""
    # An alert is logged under the incident that it had on arrival, which may since have been merged into this one.
    merged = Incident.objects.filter(merged_into=incident).values_list("pk", flat=True)
    alert_entries = wanted.filter(action=ALERT_RECEIVE, topic__in=[f"{KEY_PREFIX}{pk}" for pk in (incident, *merged)])
    if page.previous and (newer := entries.filter(pk__gt=page.rows[0].pk).order_by("pk").first()):
        alert_entries = alert_entries.filter(pk__lt=newer.pk)
    return alert_entries.filter(pk__gt=page.rows[-1].pk) if page.next else alert_entries


def _group_alerts(incident: int, alert_entries: QuerySet[AuditEntry], entry_ids: list[int]) -> dict[int, Event]:
    """One event for the alerts between each two of the ascending `entry_ids`, keyed by the last alert's entry id."""
    bounds = Cast(Value(entry_ids), ArrayField(BigIntegerField()))
    gaps = alert_entries.annotate(gap=Func("pk", bounds, function="width_bucket", output_field=IntegerField()))
    runs = gaps.values("gap", "after__status").annotate(count=Count("pk"), last=Max("pk"), since=Min("at"))
    last_entries = AuditEntry.objects.in_bulk([run["last"] for run in runs])
    events = {}
    for run in runs:
        entry = last_entries[run["last"]]
        event = _event(entry)
        if run["count"] > 1:
            verb = "resolved by their senders" if run["after__status"] == "resolved" else "received"
            event = replace(
                event,
                text=f"{counted(run['count'], 'alert')} {verb}",
                detail=event.detail and f"The last: {event.detail}",
                link=reverse("web:alerts", args=[incident]),
                since=run["since"] if run["since"] < entry.at else None,
            )
        events[entry.pk] = event
    return events


def _event(entry: AuditEntry) -> Event:
    after = entry.after if isinstance(entry.after, dict) else {}
    kind, _, number = entry.subject.partition(":")
    plan = int(number) if kind == "plan" and number.isdecimal() else None
    incident = incident_id(entry.topic)
    text, tone, detail = describe_entry(entry.action, after, plan, incident)
    link = reverse("web:plan", args=[plan]) if plan and entry.action == PLAN_PROPOSE else ""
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
        comment=entry.action == INCIDENT_COMMENT,
    )
