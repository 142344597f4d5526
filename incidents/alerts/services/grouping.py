"""One incident for each cause: which incident a cause already has, and merging and splitting."""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.errors import Conflict, Invalid, NotFound
from approvals.locks import lock
from approvals.plans import supersede
from incidents.alerts.events import INCIDENT_ABSORB, INCIDENT_MERGE, INCIDENT_SPLIT
from incidents.alerts.services.evidence import STANDING
from incidents.core.events import INCIDENT_ACKNOWLEDGE
from incidents.core.services.incidents import locked, move, open_incident, request_diagnosis, taken
from incidents.diagnosis.services.publishing import propose_publication
from incidents.models import Alert, Incident, State
from incidents.models.incidents import ACTIVE
from incidents.notifications.services.routing import audience
from incidents.policy import load_policy
from lineage.core.errors import InvalidInput

SYSTEM = Actor.system()
MOST_REVISITED = 50


def lock_grouping() -> None:
    """Before any incident's row, by whoever may lock two of them or decide that a cause has none."""
    lock("grouping")


def with_causes(causes: Collection[str]) -> QuerySet[Incident]:
    """Unresolved incidents that have one of them, and those that a person merged into an unresolved one.

    One that reads healthy has no causes, and so none of those that were merged into it.
    """
    standing = Q(state__in=ACTIVE) | (Q(merged_into__state__in=ACTIVE) & ~Q(merged_into__state=State.HEALTHY))
    return Incident.objects.filter(standing, causes__overlap=sorted(causes), provisional=False)


def covering(causes: Sequence[str], incidents: Iterable[Incident]) -> Incident | None:
    """The oldest incident of the first cause, if every cause has one. A cause that has none is news.

    An incident with several causes takes in alerts about only one of them if that is the one it was opened for. So the
    same alerts make as many incidents, whenever the one where their causes meet comes.
    """
    by_cause: dict[str, Incident] = {}
    for incident in sorted(incidents, key=lambda one: (one.state == State.MERGED, one.kept_apart, one.pk)):
        alone = len(causes) == 1 and causes[0] in incident.causes[1:] and not incident.merged_into_id
        for cause in _opened_for(incident) if alone else incident.causes:
            by_cause.setdefault(cause, incident.merged_into or incident)
    return by_cause[causes[0]] if causes and all(cause in by_cause for cause in causes) else None


def _opened_for(incident: Incident) -> list[str]:
    """Its first cause that no other incident stood for at the time, if there is one."""
    standing = Q(resolved_at=None) | Q(resolved_at__gt=incident.created_at)
    older = Incident.objects.filter(standing, pk__lt=incident.pk, causes__overlap=incident.causes, provisional=False)
    had = {causes[0] for causes in older.values_list("causes", flat=True)}
    return [cause for cause in incident.causes if cause not in had][:1]


def merge_if_covered(incident: Incident, causes: Sequence[str]) -> bool:
    """For a locked incident that alerts opened, once it is traced to causes that it did not have."""
    if not incident.automatic or incident.kept_apart or hasattr(incident, "recall") or causes == incident.causes:
        return False
    if target := covering(causes, with_causes(causes).exclude(pk=incident.pk).exclude(merged_into=incident)):
        # What it blamed before is no cause of the other.
        incident.causes = []
        merge_into(SYSTEM, incident, locked(target.pk), "They have the same cause.")
    return target is not None


def automatic_below(incident: Incident) -> QuerySet[Incident]:
    """The incidents that may yet be merged into it."""
    reached = [one.asset for one in incident.impact.value.assets] if incident.impact else []
    return Incident.objects.filter(automatic=True, kept_apart=False, asset__in=reached).exclude(pk=incident.pk)


def revisit_downstream(incident: Incident) -> None:
    """Alerts come in any order. One that could blame only itself may be explained by a cause found since."""
    unsure = (
        automatic_below(incident).filter(state__in=(State.DIAGNOSED, State.INCONCLUSIVE)).select_related("diagnosis")
    )
    for other in unsure.order_by("pk")[:MOST_REVISITED]:
        if other.diagnosis and all(cause.evidence[0].source == "alert" for cause in other.diagnosis.value.causes):
            request_diagnosis(SYSTEM, locked(other.pk))


@audit.atomic()
def merge(actor: Actor, incident_id: int, into: int, reason: str = "") -> Incident:
    lock_grouping()
    incident = taken(actor, incident_id, INCIDENT_MERGE, active=True)
    target = locked(into)
    if into == incident_id:
        raise Invalid("An incident cannot be merged into itself.")
    if not target.is_active:
        advice = (
            f"Merge into incident {target.merged_into_id} instead." if target.merged_into_id else "Reopen it first."
        )
        error = Conflict(f"Incident {into} is {target.state}. {advice}")
        raise audit.refuse(actor, INCIDENT_MERGE, incident.key, error)
    merge_into(actor, incident, target, reason)
    if target.state == State.HEALTHY and STANDING.filter(incident=target).exists():
        request_diagnosis(actor, target)
    return incident


def merge_into(actor: Actor, incident: Incident, target: Incident, reason: str) -> None:
    """Its alerts move, and a plan takes its marks off DataHub. A recall stays where it is, holds and all."""
    moved = incident.alerts.update(incident=target)
    Incident.objects.filter(merged_into=incident).update(merged_into=target)
    target.requesters = sorted({*target.requesters, *incident.requesters})
    if incident.acknowledged_at and not target.acknowledged_at and _same_on_call(incident, target):
        target.acknowledged_at = incident.acknowledged_at
        target.acknowledged_by = incident.acknowledged_by
        after = {"reason": f"{incident.acknowledged_by} acknowledged incident {incident.pk}, which is part of it."}
        audit.record(SYSTEM, INCIDENT_ACKNOWLEDGE, target.key, after=after)
    target.save(update_fields=["requesters", "acknowledged_at", "acknowledged_by"])
    quiet = incident.provisional
    incident.provisional = False
    incident.round += 1
    incident.merged_into = target
    incident.resolved_at = timezone.now()
    incident.resolution = f"Merged into incident {target.pk}."
    move(actor, incident, incident.merge, action=INCIDENT_MERGE, into=target.pk, reason=reason)
    if not quiet:
        audit.record(actor, INCIDENT_ABSORB, target.key, after={"from": incident.pk, "alerts": moved, "reason": reason})
        supersede(actor, incident.subject("fix"), "The incident was merged.")
        propose_publication(actor, incident)


def _same_on_call(incident: Incident, target: Incident) -> bool:
    """One team's acknowledgement must not keep another from being paged. When in doubt, it does not count."""
    try:
        policy = load_policy().routing
    except InvalidInput:
        return False
    # The target's owners, and so its route, are not known until it is diagnosed.
    if incident.diagnosis_id and not target.diagnosis_id and any(route.pagerduty for route in policy.routes):
        return False
    return audience(policy, incident).pagerduty == audience(policy, target).pagerduty


@audit.atomic()
def split(actor: Actor, incident_id: int, alert_ids: Collection[int], reason: str = "") -> Incident:
    """Moves these alerts to a new incident, which is never merged back by itself. Their repeats follow them."""
    lock_grouping()
    incident = taken(actor, incident_id, INCIDENT_SPLIT, active=True)
    alerts = list(incident.alerts.filter(pk__in=alert_ids).order_by("pk"))
    if missing := sorted(set(alert_ids) - {alert.pk for alert in alerts}):
        raise NotFound(f"Incident {incident_id} has no alert {missing[0]}.")
    if not alerts:
        raise Invalid("Choose the alerts to split off.")
    first = alerts[0]
    if any(alert.state == Alert.State.NEW for alert in alerts):
        raise audit.refuse(actor, INCIDENT_SPLIT, incident.key, Conflict("An alert is still being traced. Try again."))
    named = first.urn or incident.asset
    other = open_incident(actor, given=named, asset=named, column=first.column, title=first.title, automatic=True)
    other.kept_apart, other.requesters = True, sorted({*other.requesters, *incident.requesters})
    other.save()
    # With their repeats, and their resolutions.
    for about, column in {(alert.about, alert.column) for alert in alerts if alert.about}:
        incident.alerts.filter(about=about, column=column).update(incident=other)
    incident.alerts.filter(pk__in=alert_ids).update(incident=other)
    after = {"from": incident.pk, "into": other.pk, "alerts": other.alerts.count(), "reason": reason}
    for one in (incident, other):
        audit.record(actor, INCIDENT_SPLIT, one.key, after=after)
    return other
