"""Replies that tell of an audit entry. After a wait only the newest of each sort is told, not the backlog."""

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

RECALL = {
    RECALL_START: "A recall has started.",
    RECALL_MAPPED: "The recall is mapped.",
    RECALL_CONTAINED: "The recall is contained.",
    RECALL_RECOVERING: "Recovery has started.",
    RECALL_VERIFIED: "The recall is verified: the cause is proven clean.",
    RECALL_CLOSED: "The recall is closed.",
    RECALL_WITHDRAWN: "The recall is withdrawn.",
    RECALL_STALL: "The recall could not go on.",
}
# An edit notifies nobody, so these get a reply as well.
TURNS = {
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
    if entry := entries.filter(action__in=RECALL).last():
        said = f"{RECALL[entry.action]} Assets: {holds(Recall.objects.get(incident=incident))}."
        yield _note(entry, said, {"Follow the recall": f"{page}recall/"})
    if entry := entries.filter(action=PLAN_FAILED).last():
        number = entry.subject.removeprefix("plan:")
        yield _note(entry, f"Plan {number} failed.", {"Open the plan": f"/plans/{number}/"}, broadcast=True)
    if entry := entries.filter(action__in=TURNS).last():
        said = TURNS[entry.action].format(incident=incident.pk, actor=entry.actor)
        current = {"Open the incident": f"/incidents/{incident.merged_into_id or incident.pk}/"}
        yield _note(entry, said, current, broadcast=entry.action == INCIDENT_REOPEN)
    # Only once a diagnosis bears it out, or a monitor that repeats a false alarm would be heard each time.
    if incident.state in TROUBLED and (entry := entries.filter(action=INCIDENT_RELAPSE).last()):
        said = f"Incident {incident.pk} read healthy, and is firing again."
        yield _note(entry, said, {"Open the incident": page}, broadcast=True)


def nudges(action: str, waiting: Sequence[Plan]) -> Iterator[Note]:
    for plan in waiting:
        if entry := AuditEntry.objects.filter(topic=plan.topic, subject=plan.key, action=action).order_by("id").last():
            said = (
                f"{NUDGES[action]}: plan {plan.pk} has waited for approval since {moment(plan.created_at)}, "
                f"and expires at {moment(plan.expires_at)}. {short(plan.title, 300)}"
            )
            blocks = [section(said), links({"Open the plan": f"/plans/{plan.pk}/"})]
            yield entry, Message(said, blocks, broadcast=True, final=True)


def _note(entry: AuditEntry, said: str, pages: dict[str, str], *, broadcast: bool = False) -> Note:
    reason = entry.after.get("reason", "") if isinstance(entry.after, dict) else ""
    return entry, Message(said, [section(f"{said}\n{reason}", 1500), links(pages)], broadcast=broadcast, final=True)
