"""Taking in alerts, from whatever source: store them, and leave the rest to triage."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import connection
from django.db.models import Q
from django.utils import timezone
from msgspec import json

from approvals import audit
from approvals.access import require, why_not
from approvals.actors import Actor
from approvals.canonical import digest, storable, storable_text
from approvals.locks import lock
from approvals.roles import Role
from incidents.alerts.events import ALERT_RECEIVE
from incidents.alerts.services.storms import is_storm
from incidents.alerts.source import API, Incoming
from incidents.alerts.tasks import TRIAGE
from incidents.core.services.incidents import open_incident
from incidents.models import Alert, GoodResult, Incident
from incidents.models.incidents import ACTIVE
from lineage.core.complaints import complaint_as_json
from lineage.gateways.datahub.spellings import spellings

STORM_SECONDS = 1.0
MOST_LABELS = 100
LONGEST_LABEL = 2000
COLUMNS = [field.attname for field in Alert._meta.concrete_fields if not field.primary_key]
# One JSON value costs the driver less to quote than a value for each column.
INSERT = (
    "INSERT INTO {table} ({columns}) SELECT {columns} FROM json_populate_record(NULL::{table}, %s) "
    "ON CONFLICT DO NOTHING RETURNING id"
).format(table=Alert._meta.db_table, columns=", ".join(f'"{name}"' for name in COLUMNS))


class _Weather:
    """Until when this process takes a storm for granted. It only spares queries, so processes need not agree."""

    storm_until = 0.0


def receive_alert(actor: Actor, incoming: Incoming) -> Alert:
    """For a sender that waits. A repeat of its id and status returns the first alert, and does nothing else.

    Outside a storm the alert has an incident at once, which is merged later if its cause turns out to have one.
    """
    # The actor was authenticated in this very request.
    if why_not(actor, Role.RESPONDER):
        require(actor, Role.RESPONDER, ALERT_RECEIVE, "alerts")
    spellings(incoming.asset)
    alert = _row(actor, incoming, API.name)
    if time.monotonic() < _Weather.storm_until:
        return _insert(alert)
    with audit.atomic():
        if is_storm():
            _Weather.storm_until = time.monotonic() + STORM_SECONDS
            alert = _insert(alert)
        else:
            alert = _with_incident(actor, alert)
        TRIAGE.enqueue("alerts")
    return alert


@audit.atomic()
def receive_alerts(actor: Actor, source: str, alerts: Sequence[Incoming]) -> None:
    """From a source whose sender was verified. Repeats of an id and status are dropped."""
    Alert.objects.bulk_create((_row(actor, one, source) for one in alerts), batch_size=1000, ignore_conflicts=True)
    if alerts:
        TRIAGE.enqueue("alerts")


@audit.atomic()
def note_good_results(actor: Actor, source: str, passes: Mapping[str, datetime]) -> None:
    """Each series passed at that time, which resolves its earlier alerts, and those that have yet to arrive."""
    times = {digest(source, series): at for series, at in passes.items()}
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {GoodResult._meta.db_table} AS old (series, at) "
            "SELECT * FROM unnest(%s::text[], %s::timestamptz[]) ORDER BY 1 "
            "ON CONFLICT (series) DO UPDATE SET at = greatest(old.at, excluded.at)",
            [list(times), list(times.values())],
        )
    firing = Alert.objects.filter(series__in=times, ended=False, status=Alert.Status.FIRING).exclude(series="")
    latest = {one.series: one for one in firing.order_by("pk") if (one.at or one.received_at) <= times[one.series]}
    for alert in latest.values():
        alert.pk, alert.status, alert.at, alert.message = None, Alert.Status.RESOLVED, times[alert.series], ""
        alert.state = Alert.State.NEW
        alert.audited = False
        alert.traced_at = None
        alert.received_at = timezone.now()
        alert.user_id = actor.user.pk if actor.user else None
    Alert.objects.bulk_create(latest.values(), ignore_conflicts=True)
    if latest:
        TRIAGE.enqueue("alerts")


def record_receipt(alert: Alert, actor: Actor) -> None:
    after = {name: getattr(alert, name) for name in ("asset", "column", "kind", "status", "title", "external_id")}
    after |= {"source": alert.source, "received_at": alert.received_at}
    if alert.complaint_json is not None:
        after["complaint"] = alert.complaint_json
    audit.record(actor, ALERT_RECEIVE, alert.key, topic=alert.incident.key if alert.incident else "", after=after)


def _row(actor: Actor, incoming: Incoming, source: str) -> Alert:
    texts = {name: storable_text(getattr(incoming, name)) for name in ("column", "kind", "title", "message", "url")}
    labels = list(incoming.labels.items())[:MOST_LABELS]
    identity = storable_text(incoming.id)
    return Alert(
        **texts,
        asset=storable_text(incoming.asset.strip()),
        other_names=storable(incoming.other_names),
        at=incoming.at,
        complaint_json=complaint_as_json(incoming.complaint),
        status=incoming.status,
        external_id=identity if len(identity) <= 500 else digest(identity),
        labels=storable({name[:LONGEST_LABEL]: value[:LONGEST_LABEL] for name, value in labels}),
        source=source,
        about=digest(source, incoming.about or incoming.asset.strip() or incoming.title),
        series=incoming.series and digest(source, incoming.series),
        sender=actor.name,
        user_id=actor.user.pk if actor.user else None,
        token_id=actor.token.pk if actor.token else None,
        channel=actor.channel,
        state=Alert.State.NEW,
        audited=False,
        ended=False,
    )


def _insert(alert: Alert) -> Alert:
    """One statement, which commits by itself. Building it through the ORM would take longer than running it."""
    with connection.cursor() as cursor:
        cursor.execute(INSERT, [json.encode({name: getattr(alert, name) for name in COLUMNS}).decode()])
        row = cursor.fetchone()
    if row is None:
        return Alert.objects.get(sender=alert.sender, external_id=alert.external_id, status=alert.status)
    alert.pk = row[0]
    return alert


def _with_incident(actor: Actor, alert: Alert) -> Alert:
    siblings = Alert.objects.filter(sender=alert.sender, external_id=alert.external_id).exclude(external_id="")
    if alert.external_id:
        lock(f"alerts:{digest(alert.sender, alert.external_id)}")
        if repeated := siblings.filter(status=alert.status).first():
            return repeated
    lock(f"alerts:{digest(alert.asset)}")
    twin = siblings.first()
    active = Incident.objects.select_for_update(no_key=True).filter(state__in=ACTIVE).order_by("pk")
    same = (Q(given=alert.asset) | Q(asset=alert.asset)) & Q(column__iexact=alert.column)
    alike = Alert.objects.filter(about=alert.about, column__iexact=alert.column).exclude(state=Alert.State.NEW)
    last = twin or alike.filter(incident__state__in=ACTIVE).order_by("pk").last()
    alert.incident = active.filter(Q(pk=last.incident_id) if last else same).first()
    if alert.incident is None and twin:
        alert.incident_id = twin.incident_id
    # A firing alert that arrives after its own resolution is over already.
    elif alert.incident is None and alert.status == Alert.Status.FIRING:
        alert.incident = open_incident(
            actor, given=alert.asset, column=alert.column, title=alert.title, automatic=True, provisional=True
        )
    elif alert.incident and actor.user and actor.user.pk not in alert.incident.requesters:
        alert.incident.requesters.append(actor.user.pk)
        alert.incident.save(update_fields=["requesters"])
    alert.audited = True
    alert = _insert(alert)
    record_receipt(alert, actor)
    return alert
