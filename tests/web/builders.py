"""Incidents and plans that need no catalog."""

from approvals.actors import Actor
from approvals.plans import Change, Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from incidents.services.incidents import open_incident

SYSTEM = Actor.system()


def new_incident(given="shop.orders", actor=SYSTEM, **details):
    return open_incident(actor, given=given, **details)


def new_plan(subject, *, actor=SYSTEM, effects=1, kind=Kind.PUBLISH, policy=None, topic=""):
    changes = tuple(Change("ring_bell", f"tower-{number}", {"times": number}) for number in range(effects))
    proposal = Proposal(kind=kind, subject=subject, topic=topic, fingerprint="", title="Ring", effects=changes)
    return propose(actor, proposal, policy or ApprovalsPolicy())
