"""Taking in an alert: store it, attach it to an incident, and leave the work to a worker."""

import hashlib
from datetime import datetime

from django.db.models import Q
from msgspec import Struct

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.locks import lock
from approvals.roles import Role
from incidents.models import Alert, Incident
from incidents.models.incidents import ACTIVE
from incidents.services.incidents import open_incident, request_diagnosis
from incidents.services.recalls import follow_holders
from lineage.core.kinds import Kind
from lineage.core.observations import Report
from lineage.core.times import millis
from lineage.core.urns import column_name
from lineage.gateways.datahub.spellings import spellings

MOST_REPORTS = 200


class Incoming(Struct, frozen=True, kw_only=True):
    asset: str
    column: str = ""
    kind: str = ""
    at: datetime | None = None
    title: str = ""
    message: str = ""
    url: str = ""
    id: str = ""
    status: str = Alert.Status.FIRING


@audit.atomic()
def receive_alert(actor: Actor, incoming: Incoming) -> Alert:
    """A repeat of a sender's id and status returns the first alert, and does nothing else."""
    require(actor, Role.RESPONDER, "alert.receive", "alerts")
    spellings(incoming.asset)
    siblings = Alert.objects.filter(sender=actor.name, external_id=incoming.id).exclude(external_id="")
    if incoming.id:
        _lock("alert", actor.name, incoming.id)
        if repeated := siblings.filter(status=incoming.status).first():
            return repeated
    _lock("asset", incoming.asset)
    twin = siblings.first()
    active = Incident.objects.select_for_update(no_key=True).filter(state__in=ACTIVE).order_by("pk")
    same_asset = (Q(given=incoming.asset) | Q(asset=incoming.asset)) & Q(column__iexact=incoming.column)
    incident = active.filter(Q(pk=twin.incident_id) if twin else same_asset).first()
    if incident:
        request_diagnosis(actor, incident)
    # A firing alert that arrives after its own resolution is over already.
    elif incoming.status == Alert.Status.FIRING and twin is None:
        incident = open_incident(actor, given=incoming.asset, column=incoming.column, title=incoming.title)
    alert = Alert.objects.create(
        incident_id=incident.pk if incident else twin.incident_id if twin else None,
        sender=actor.name,
        external_id=incoming.id,
        **{name: getattr(incoming, name) for name in incoming.__struct_fields__ if name != "id"},
    )
    if incoming.status == Alert.Status.RESOLVED:
        follow_holders([incoming.asset, *([incident.asset] if incident else ())])
    after = {name: getattr(alert, name) for name in ("asset", "column", "kind", "status", "title", "external_id")}
    audit.record(actor, "alert.receive", alert.key, topic=incident.key if incident else "", after=after)
    return alert


def reports(incident: Incident, asset: str) -> list[Report]:
    """What its alerts say, leaving out those that their sender has since resolved."""
    alerts = list(incident.alerts.order_by("-pk")[:MOST_REPORTS])
    ended = {
        (alert.sender, alert.external_id): alert.pk
        for alert in reversed(alerts)
        if alert.status == Alert.Status.RESOLVED
    }
    return [
        Report(
            asset=asset,
            received_at=millis(alert.received_at),
            at=millis(alert.at) if alert.at else None,
            kind=Kind(alert.kind) if alert.kind in list(Kind) else None,
            column=column_name(alert.column) or None,
            title=alert.title,
            url=alert.url,
            reference=str(alert.pk),
        )
        for alert in alerts
        if alert.status == Alert.Status.FIRING
        and not ((end := ended.get((alert.sender, alert.external_id))) and (alert.external_id or end > alert.pk))
    ]


def _lock(*parts: str) -> None:
    lock("alerts:" + hashlib.sha256("\n".join(parts).encode()).hexdigest())
