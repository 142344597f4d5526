"""Incidents, plans and alerts that need no catalog."""

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import digest
from approvals.plans import Change, Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from evaluation.estate.records import dataset_urn
from incidents.alerts.services.receiving import record_receipt
from incidents.core.services.incidents import open_incident
from incidents.models import Alert, Assignment, Delivery, Hold

SYSTEM = Actor.system()


def new_incident(given="shop.orders", actor=SYSTEM, **details):
    return open_incident(actor, given=given, **details)


def new_plan(subject, *, actor=SYSTEM, effects=1, kind=Kind.PUBLISH, policy=None, topic="", changes=()):
    changes = changes or tuple(Change("ring_bell", f"tower-{number}", {"times": number}) for number in range(effects))
    proposal = Proposal(
        kind=kind, domains=frozenset(), subject=subject, topic=topic, fingerprint="", title="Ring", effects=changes
    )
    return propose(actor, proposal, policy or ApprovalsPolicy())


def new_holds(recall, count, type="dataset"):
    """Dealt out among 50 teams."""
    first = recall.holds.count()
    urns = [dataset_urn(f"made_{first}.table_{number}") for number in range(count)]
    common = {"recall": recall, "type": type, "suspect_since": recall.onset}
    return Hold.objects.bulk_create(
        Hold(asset=urn, urns=[urn], owners=[f"urn:li:corpGroup:team-{number % 50}"], **common)
        for number, urn in enumerate(urns)
    )


def new_alerts(incident, count, assets=1, **facts):
    """Grouped and audited, as triage leaves them."""
    urns = [dataset_urn(f"storm.table_{number % assets}") for number in range(count)]
    common = {"incident": incident, "sender": "monitor", "title": "Late", **facts}
    alerts = Alert.objects.bulk_create(Alert(asset=urn, urn=urn, about=digest(urn), **common) for urn in urns)
    with audit.atomic():
        for alert in alerts:
            record_receipt(alert, SYSTEM)
    return alerts


def unplaced_alert(asset="nowhere", **facts):
    common = {"sender": "monitor", "state": "inbox", "problem": "DataHub has no such asset."}
    return Alert.objects.create(asset=asset, about=digest(asset), **common | facts)


def failed_delivery(error="It is not JSON.", **facts):
    key = digest(str(Delivery.objects.count()))
    common = {"source": "dbt", "task": "test.read", "queue": "read", "sender": "ci", "body": b"{"}
    return Delivery.objects.create(key=key, state="failed", error=error, **common | facts)


def new_assignment(label="nowhere", urn="shop.orders"):
    return Assignment.objects.create(about=digest(label), label=label, urn=urn, assigned_by="someone")
