"""The parts of the site that a person can use, and the plans that wait for them."""

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from msgspec import Struct

from approvals.actors import Actor
from approvals.models import Plan, PlanState
from approvals.roles import ANY_ROLE, APPROVER_ROLES, Role
from incidents.services.audit_log import AUDIT_ROLES

# Each name is also that of an icon.
SECTIONS = (
    ("incidents", "web:incidents", "Incidents", ANY_ROLE),
    ("approvals", "web:approvals", "Approvals", ANY_ROLE),
    ("holds", "web:holds", "Holds", ANY_ROLE),
    ("evaluation", "evaluation", "Evaluation", ANY_ROLE),
    ("audit", "web:audit", "Audit log", AUDIT_ROLES),
    ("people", "web:people", "People", frozenset({Role.ADMIN})),
)


class Section(Struct, frozen=True):
    name: str
    label: str
    url: str
    waiting: int


def sections(actor: Actor) -> list[Section]:
    return [
        Section(name, label, reverse(route), awaiting(actor).count() if name == "approvals" else 0)
        for name, route, label, roles in SECTIONS
        if actor.roles & roles
    ]


def awaiting(actor: Actor) -> QuerySet[Plan]:
    """The plans that `why_not_decide` would let this person approve, as a query."""
    roles = sorted(map(str, actor.roles & APPROVER_ROLES))
    if actor.user is None or not roles:
        return Plan.objects.none()
    pending = Plan.objects.filter(state=PlanState.PENDING, expires_at__gt=timezone.now())
    theirs = pending.filter(policy__approvers__has_any_keys=roles)
    return theirs.exclude(requesters__contains=[actor.user.pk]).exclude(decisions__user=actor.user)
