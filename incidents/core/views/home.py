"""Home: what needs me now?"""

from typing import Generic, TypeVar, cast

from django.db.models import Model, QuerySet
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse
from msgspec import Struct

from approvals.models import User
from approvals.roles import Role
from incidents.core.services import attention, owners
from incidents.core.views.assets import search_context
from incidents.models import Incident, State
from incidents.models.incidents import incident_id
from incidents.web.counting import count_some
from incidents.web.navigation import awaiting, unplaced
from incidents.web.visits import Visit, page

Row = TypeVar("Row", bound=Model)

SHOWN = 6
# The incident list was at this address, and bookmarks still have its parameters.
LIST_PARAMETERS = frozenset({"q", "state", "assignee", "sort", "after", "before"})


class Top(Struct, Generic[Row], frozen=True):
    rows: list[Row]
    count: int

    @property
    def more(self) -> bool:
        return self.count > len(self.rows)


def _top(rows: QuerySet[Row]) -> Top[Row]:
    first = list(rows[:SHOWN])
    return Top(first, count_some(rows) if len(first) == SHOWN else len(first))


@page()
def home(visit: Visit) -> HttpResponse:
    if not LIST_PARAMETERS.isdisjoint(visit.request.GET):
        return HttpResponseRedirect(f"{reverse('web:incidents')}?{visit.request.GET.urlencode()}")
    visit.check_reader("incident")
    user = cast(User, visit.actor.user)
    roles = visit.actor.roles
    chosen = owners.chosen_owners(user)
    theirs = [*owners.matched_owners(user), *chosen]
    mine, others = map(_top, attention.open_incidents(user, theirs))
    plans = _top(awaiting(visit.actor).order_by("pk"))
    holds = _top(attention.held_assets(theirs))
    models = _top(attention.blocked_models(None if Role.ML_APPROVER in roles else theirs))
    responds = Role.RESPONDER in roles
    inbox = unplaced() if responds else 0
    # Unacknowledged ones come first.
    unclaimed = responds and any(one.acknowledged_at is None for one in others.rows)
    quiet = not (mine.rows or others.rows)
    resolved = Incident.objects.filter(state=State.RESOLVED).exclude(resolved_at=None).order_by("-resolved_at")
    return visit.render(
        "home/home.html",
        plans=plans,
        plan_rows=[(plan, incident_id(plan.topic)) for plan in plans.rows],
        mine=mine,
        others=others,
        holds=holds,
        models=models,
        inbox=inbox,
        calm=not (plans.rows or mine.rows or holds.rows or models.rows or inbox or unclaimed),
        snoozed=quiet and attention.UNRESOLVED.exists(),
        resolved=list(resolved.defer("context", "targets", "drift", "reached")[:3]) if quiet else [],
        chosen=chosen,
        live=True,
        **search_context(visit),
    )
