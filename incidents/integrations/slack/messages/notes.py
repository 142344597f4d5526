"""Replies that report an audit entry. After a delay only the newest entry of each kind is posted, not the backlog."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from approvals.models import AuditEntry, Plan
from incidents.alerts.events import INCIDENT_MERGE, INCIDENT_RELAPSE
from incidents.core.events import INCIDENT_REOPEN, INCIDENT_RESOLVE, PLAN_FAILED
from incidents.integrations.slack.messages.blocks import Message, links, section, short
from incidents.integrations.slack.messages.heads import holds, moment
from incidents.models import Incident, Recall, State
from incidents.notifications.events import PLAN_ESCALATE, PLAN_REMIND
from incidents.recalls.events import (
    RECALL_CLOSED,
    RECALL_CONTAINED,
    RECALL_MAPPED,
    RECALL_RECOVERING,
    RECALL_STALL,
    RECALL_START,
    RECALL_VERIFIED,
    RECALL_WITHDRAWN,
)

RECALL_SENTENCES = {
    RECALL_START: "A recall has started.",
    RECALL_MAPPED: "The recall is mapped.",
    RECALL_CONTAINED: "The recall is contained.",
    RECALL_RECOVERING: "Recovery has started.",
    RECALL_VERIFIED: "The recall is verified: the cause is proven clean.",
    RECALL_CLOSED: "The recall is closed.",
    RECALL_WITHDRAWN: "The recall is withdrawn.",
    RECALL_STALL: "The recall has stalled.",
}
# An edit notifies nobody, so these get a reply as well.
STATE_CHANGES = {
    INCIDENT_RESOLVE: "Incident {incident} was resolved by {actor}.",
    INCIDENT_REOPEN: "Incident {incident} was reopened by {actor}.",
    INCIDENT_MERGE: "Incident {incident} was merged into another by {actor}.",
}
NUDGES = {PLAN_REMIND: "Reminder", PLAN_ESCALATE: "Escalated to you"}
TROUBLED = (State.DIAGNOSED, State.INCONCLUSIVE, State.FAILED)
Note = tuple[AuditEntry, Message]


def progress(incident: Incident, since: datetime) -> Iterator[Note]:
    page = f"/incidents/{incident.pk}/"
    entries = AuditEntry.objects.filter(topic=incident.key, at__gt=since).order_by("id")
    if entry := entries.filter(action__in=RECALL_SENTENCES).last():
        text = f"{RECALL_SENTENCES[entry.action]} Assets: {holds(Recall.objects.get(incident=incident))}."
        yield _note(entry, text, {"Follow the recall": f"{page}recall/"})
    if entry := entries.filter(action=PLAN_FAILED).last():
        number = entry.subject.removeprefix("plan:")
        yield _note(entry, f"Plan {number} failed.", {"Open the plan": f"/plans/{number}/"}, broadcast=True)
    if entry := entries.filter(action__in=STATE_CHANGES).last():
        text = STATE_CHANGES[entry.action].format(incident=incident.pk, actor=entry.actor)
        current = {"Open the incident": f"/incidents/{incident.merged_into_id or incident.pk}/"}
        yield _note(entry, text, current, broadcast=entry.action == INCIDENT_REOPEN)
    # Only once a diagnosis confirms it. Otherwise every repeat of a false alarm would be broadcast.
    if incident.state in TROUBLED and (entry := entries.filter(action=INCIDENT_RELAPSE).last()):
        text = f"Incident {incident.pk} was found healthy, but is firing again."
        yield _note(entry, text, {"Open the incident": page}, broadcast=True)


def nudges(action: str, waiting: Sequence[Plan]) -> Iterator[Note]:
    for plan in waiting:
        if entry := AuditEntry.objects.filter(topic=plan.topic, subject=plan.key, action=action).order_by("id").last():
            text = (
                f"{NUDGES[action]}: plan {plan.pk} has waited for approval since {moment(plan.created_at)}, "
                f"and expires at {moment(plan.expires_at)}. {short(plan.title, 300)}"
            )
            blocks = [section(text), links({"Open the plan": f"/plans/{plan.pk}/"})]
            yield entry, Message(text, blocks, broadcast=True, final=True)


def _note(entry: AuditEntry, text: str, pages: dict[str, str], *, broadcast: bool = False) -> Note:
    reason = entry.after.get("reason", "") if isinstance(entry.after, dict) else ""
    return entry, Message(text, [section(f"{text}\n{reason}", 1500), links(pages)], broadcast=broadcast, final=True)
