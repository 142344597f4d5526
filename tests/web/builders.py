"""Incidents and plans that need no catalog."""

from approvals.actors import Actor
from approvals.plans import Change, Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from evaluation.estate import dataset_urn
from incidents.models import Hold
from incidents.services.incidents import open_incident

SYSTEM = Actor.system()


def new_incident(given="shop.orders", actor=SYSTEM, **details):
    return open_incident(actor, given=given, **details)


def new_plan(subject, *, actor=SYSTEM, effects=1, kind=Kind.PUBLISH, policy=None, topic="", changes=()):
    changes = changes or tuple(Change("ring_bell", f"tower-{number}", {"times": number}) for number in range(effects))
    proposal = Proposal(kind=kind, subject=subject, topic=topic, fingerprint="", title="Ring", effects=changes)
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
