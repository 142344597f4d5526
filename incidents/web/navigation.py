"""The parts of the site that a person can use, and what waits for them there."""

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from msgspec import Struct

from approvals.actors import Actor
from approvals.models import Plan, PlanState
from approvals.roles import ANY_ROLE, APPROVER_ROLES, Role
from incidents.alerts.services.inbox import INBOX
from incidents.models import Delivery
from incidents.reports.services.audit_log import AUDIT_ROLES
from incidents.web.counting import add_up, count_up_to_limit

# Each name is also that of an icon.
SECTIONS = (
    ("home", "web:home", "Home", ANY_ROLE),
    ("incidents", "web:incidents", "Incidents", ANY_ROLE),
    ("inbox", "web:inbox", "Inbox", ANY_ROLE),
    ("approvals", "web:approvals", "Approvals", ANY_ROLE),
    ("holds", "web:holds", "Holds", ANY_ROLE),
    ("gate", "web:gate", "Deploy gate", ANY_ROLE),
    ("trust", "web:trust", "Trust", ANY_ROLE),
    ("reports", "web:reports", "Reports", ANY_ROLE),
    ("evaluation", "evaluation", "Evaluation", ANY_ROLE),
    ("audit", "web:audit", "Audit log", AUDIT_ROLES),
    ("people", "web:people", "People", frozenset({Role.ADMIN})),
)


class Section(Struct, frozen=True):
    name: str
    label: str
    url: str
    waiting: int
    # Whether this person has the role to act on what is waiting.
    theirs: bool


def sections(actor: Actor) -> list[Section]:
    waiting = {"approvals": count_up_to_limit(plans_awaiting(actor)), "inbox": count_inbox()} if actor.roles else {}
    return [
        Section(name, label, reverse(route), waiting.get(name, 0), name != "inbox" or Role.RESPONDER in actor.roles)
        for name, route, label, roles in SECTIONS
        if actor.roles & roles
    ]


def count_inbox() -> int:
    """The number of rows in the inbox. Repeats of one alert count once."""
    failed = Delivery.objects.filter(state=Delivery.State.FAILED)
    return add_up([count_up_to_limit(INBOX.distinct("about")), count_up_to_limit(failed)])


def plans_awaiting(actor: Actor) -> QuerySet[Plan]:
    """The plans that `why_not_decide` would let this person approve, as a query."""
    roles = sorted(map(str, actor.roles & APPROVER_ROLES))
    if actor.user is None or not roles:
        return Plan.objects.none()
    pending = Plan.objects.filter(state=PlanState.PENDING, expires_at__gt=timezone.now())
    needing_my_role = pending.filter(policy__approvers__has_any_keys=roles)
    return needing_my_role.exclude(requesters__contains=[actor.user.pk]).exclude(decisions__user=actor.user)
