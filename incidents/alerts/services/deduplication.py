"""Settling the alerts that need no catalog: resolutions, repeats, and those that are over or unwanted."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor, Channel
from approvals.models import Token, User
from incidents.alerts.events import INCIDENT_RELAPSE
from incidents.alerts.services.asset_matching import Naming
from incidents.alerts.services.receiving import record_receipt
from incidents.core.events import INCIDENT_RESOLVE
from incidents.core.services.incidents import locked, move, request_diagnosis
from incidents.integrations.dbt.source import DBT
from incidents.models import Alert, Assignment, GoodResult, Incident, State
from incidents.models.incidents import ACTIVE, CONCLUDED
from incidents.recalls.services.lifecycle import follow_holders

SYSTEM = Actor.system()
# For this long, a repeat follows the alert that was traced. After it, the cause may be another.
TRUSTED = timedelta(minutes=10)
UNSURE = (State.HEALTHY, State.INCONCLUSIVE, State.FAILED)
FIRING = Alert.objects.filter(status=Alert.Status.FIRING).defer("message", "labels")
SETTLED = (
    *("incident", "state", "urn", "about", "column", "kind"),
    *("problem", "candidates", "traced_at", "audited", "ended"),
)


def sort_out(alerts: Mapping[Alert, Naming]) -> list[Alert]:
    """Under the grouping lock. Returns those that must be traced."""
    firing = [alert for alert in alerts if alert.status == Alert.Status.FIRING]
    over = _over(firing)
    traced = _recently_traced(firing)
    untraced = []
    stale = set()
    for alert in firing:
        earlier = traced.get((alert.about, alert.column, alert.kind))
        if alerts[alert].ignore or alert in over:
            ignore_alert(alert, "A rule ignores it." if alerts[alert].ignore else "It was resolved before it arrived.")
        elif earlier is None or _needs_own_trace(alert, earlier):
            untraced.append(alert)
        else:
            for name in ("incident", "state", "urn", "problem", "candidates"):
                setattr(alert, name, getattr(earlier, name))
            stale.update([earlier.incident_id] if earlier.incident and earlier.incident.state in UNSURE else [])
    store([alert for alert in firing if alert.state != Alert.State.NEW])
    resolutions = [alert for alert in alerts if alert.status == Alert.Status.RESOLVED]
    stale.update(incident for alert in resolutions for incident in _resolve(alert))
    store([alert for alert in resolutions if alert.state != Alert.State.NEW])
    diagnose_again(filter(None, stale))
    return untraced


def store(alerts: Sequence[Alert]) -> None:
    """Also audits those that were only stored on arrival, and keeps those who sent or assigned them from approving.

    A diagnosed incident whose complaint they change is diagnosed again. A running diagnosis notices that by itself.
    """
    complained_of = {alert.incident_id for alert in alerts if alert.incident_id and alert.complaint_json is not None}
    diagnosed = Incident.objects.filter(pk__in=complained_of, state__in=CONCLUDED)
    complaints_before = {incident: incident.complaint for incident in diagnosed}
    tokens = Token.objects.in_bulk({alert.token_id for alert in alerts if alert.token_id and not alert.audited})
    for alert in alerts:
        if not alert.audited:
            sender = Actor(name=alert.sender, channel=Channel(alert.channel), token=tokens.get(alert.token_id or 0))
            record_receipt(alert, sender)
            alert.audited = True
    Alert.objects.bulk_create(
        alerts, batch_size=1000, update_conflicts=True, unique_fields=["id"], update_fields=SETTLED
    )
    for incident_id, user_id in sorted(_people_behind([one for one in alerts if one.incident_id])):
        incident = locked(incident_id)
        if user_id not in incident.requesters:
            incident.requesters.append(user_id)
            incident.save(update_fields=["requesters"])
    _note_relapses(alerts)
    diagnose_again(incident.pk for incident, before in complaints_before.items() if incident.complaint != before)


def diagnose_again(incident_ids: Iterable[int]) -> None:
    for incident in map(locked, sorted(set(incident_ids))):
        if incident.is_active and not incident.provisional:
            request_diagnosis(SYSTEM, incident)


def _needs_own_trace(alert: Alert, earlier: Alert) -> bool:
    if alert.incident and alert.incident.provisional:
        return True
    # The same dbt id on another table may be a development run.
    if alert.source == DBT.name and alert.other_names != earlier.other_names:
        return True
    # A person who split an incident off has said where its alerts belong.
    if earlier.incident and earlier.incident.kept_apart:
        return False
    # Other days, or another total, may have another cause.
    return alert.complaint is not None and alert.complaint != earlier.complaint


def _people_behind(alerts: Sequence[Alert]) -> set[tuple[int, int]]:
    """Incidents and users. An assignment counts for the alerts that were waiting for it, not for ever after."""
    assigned = Assignment.objects.in_bulk({alert.about for alert in alerts}, field_name="about")
    users = User.objects.in_bulk({one.assigned_by for one in assigned.values()}, field_name="username")
    found = {(alert.incident_id, alert.user_id) for alert in alerts}
    for alert in alerts:
        if (word := assigned.get(alert.about)) and word.created_at >= alert.received_at and word.assigned_by in users:
            found.add((alert.incident_id, users[word.assigned_by].pk))
    return {(incident, user) for incident, user in found if incident and user}


def _note_relapses(alerts: Sequence[Alert]) -> None:
    """An alert on an incident that reads healthy is new trouble, which no earlier page or acknowledgement covers."""
    firing = (one for one in alerts if one.status == Alert.Status.FIRING and not one.ended)
    joined = {one.incident_id for one in firing if one.incident_id and one.state == Alert.State.GROUPED}
    # Its last diagnosis is what people know, even while the next one runs.
    healthy = Q(state=State.HEALTHY) | Q(state__in=ACTIVE, diagnosis__result__verdict="healthy")
    for incident in Incident.objects.filter(healthy, pk__in=joined).select_for_update(no_key=True, of=["self"]):
        incident.acknowledged_at = None
        incident.acknowledged_by = ""
        incident.save(update_fields=["acknowledged_at", "acknowledged_by"])
        audit.record(SYSTEM, INCIDENT_RELAPSE, incident.key)


def ignore_alert(alert: Alert, why: str) -> None:
    alert.state = Alert.State.IGNORED
    alert.problem = why
    alert.ended = True
    if alert.incident_id:
        # At once, so that the next of its incident's alerts sees it.
        Alert.objects.filter(pk=alert.pk).update(ended=True)
    incident = locked(alert.incident_id) if alert.incident_id else None
    others = FIRING.filter(incident=incident, ended=False).exclude(pk=alert.pk).exclude(state=Alert.State.IGNORED)
    if incident and incident.provisional and incident.is_active and not others.exists():
        incident.resolved_at = timezone.now()
        incident.resolution = why
        move(SYSTEM, incident, incident.resolve, action=INCIDENT_RESOLVE, reason=why)


def _over(firing: Sequence[Alert]) -> set[Alert]:
    """Those whose resolution, or a later pass, came first."""
    resolved = Alert.objects.filter(status=Alert.Status.RESOLVED, external_id__in={one.external_id for one in firing})
    ends = {
        (sender, identity): pk
        for sender, identity, pk in resolved.exclude(external_id="").values_list("sender", "external_id", "pk")
    }
    passes = GoodResult.objects.in_bulk({alert.series for alert in firing if alert.series})
    return {
        alert
        for alert in firing
        if ends.get((alert.sender, alert.external_id), alert.pk) < alert.pk
        or (alert.series in passes and (alert.at or alert.received_at) <= passes[alert.series].at)
    }


def _recently_traced(firing: Sequence[Alert]) -> dict[tuple[str, str, str], Alert]:
    alike = FIRING.filter(about__in={alert.about for alert in firing}).select_related("incident")
    recent = Q(traced_at__gt=timezone.now() - TRUSTED) & (Q(incident__state__in=ACTIVE) | Q(state=Alert.State.INBOX))
    # A person who split an incident off has said where its alerts belong.
    pinned = Q(traced_at__isnull=False, incident__kept_apart=True, incident__state__in=ACTIVE)
    found = alike.filter(recent | pinned).exclude(state=Alert.State.NEW).order_by("pk")
    return {(alert.about, alert.column, alert.kind): alert for alert in found}


def _resolve(alert: Alert) -> set[int | None]:
    """Ends what it resolves, and returns their incidents. It waits until those have been traced."""
    ended = _resolved_by(alert)
    if ended.filter(state=Alert.State.NEW).exists():
        return set()
    found = list(ended.defer(None).order_by("pk"))
    ended.update(ended=True)
    unassigned = [one for one in found if one.state == Alert.State.INBOX]
    for one in unassigned:
        ignore_alert(one, "Its sender resolved it.")
    store(unassigned)
    if found and found[-1].incident_id:
        alert.incident_id, alert.urn = found[-1].incident_id, found[-1].urn
    alert.state = Alert.State.GROUPED if alert.incident_id else Alert.State.IGNORED
    alert.ended = True
    alert.problem = "" if alert.incident_id else "It resolves nothing that opened an incident."
    own = Incident.objects.filter(pk=alert.incident_id or 0).values_list("asset", flat=True)
    follow_holders([alert.asset, *own, *(one.urn for one in found)])
    return {alert.incident_id, *(one.incident_id for one in found)}


def _resolved_by(alert: Alert) -> QuerySet[Alert]:
    earlier = FIRING.filter(pk__lt=alert.pk, ended=False)
    if alert.series:
        return earlier.filter(series=alert.series, at__lte=alert.at)
    if alert.external_id:
        return earlier.filter(sender=alert.sender, external_id=alert.external_id)
    same = Q(about=alert.about) | Q(about="", asset=alert.asset)
    return earlier.filter(same, sender=alert.sender, external_id="", column__iexact=alert.column)
