"""What is held across incidents; one hold; and asking to waive it or roll it back."""

from collections.abc import Callable
from typing import Any

from django.db.models import Max, Q
from django.http import HttpResponse
from django.urls import reverse

from approvals.access import why_not
from approvals.errors import Conflict, Invalid
from approvals.models import Plan
from approvals.roles import Role
from approvals.rows import get_or_not_found
from incidents.models import Hold, HoldState
from incidents.recalls.services.rollbacks import propose_rollback
from incidents.recalls.services.waivers import ask_waiver
from incidents.recalls.views.hold_lists import HoldFilter, with_requests
from incidents.web.counting import count_up_to_limit
from incidents.web.forms import typed_reason
from incidents.web.paging import paginate
from incidents.web.visits import Visit, action, page
from lineage.core.errors import LineageError

PAGE_SIZE = 50
# The filter offers the owners of the active holds, and of this many of the newest holds.
RECENT_HOLDS = 1000


@page()
def holds(visit: Visit) -> HttpResponse:
    visit.check_reader("hold")
    newest = Hold.objects.aggregate(newest=Max("pk", default=0))["newest"]
    recent = Q(state=HoldState.ACTIVE) | Q(pk__gt=newest - RECENT_HOLDS, pk__lte=newest)
    form = HoldFilter(visit.request.GET, Hold.objects.all(), state=HoldState.ACTIVE.value, offering=recent)
    matching = form.matching()
    rows = matching.select_related("recall").defer("checks", "proof", "parents")
    shown = paginate(visit.request, rows, PAGE_SIZE, oldest_first=True)
    return visit.render(
        "recalls/holds.html", status=form.status, form=form, page=shown, total=count_up_to_limit(matching)
    )


@page()
def hold(visit: Visit, pk: int) -> HttpResponse:
    return _render(visit, pk)


@action("web:hold")
def waive(visit: Visit, pk: int) -> HttpResponse:
    return _propose_plan(
        visit, pk, lambda reason: ask_waiver(visit.actor, pk, reason, repaired="repaired" in visit.posted)
    )


@action("web:hold")
def roll_back(visit: Visit, pk: int) -> HttpResponse:
    return _propose_plan(
        visit, pk, lambda reason: propose_rollback(visit.actor, pk, reason, visit.posted.get("version", ""))
    )


def _propose_plan(visit: Visit, pk: int, service: Callable[[str], Plan]) -> HttpResponse:
    try:
        plan = service(typed_reason(visit.posted))
    except (Invalid, Conflict, LineageError) as error:
        status = getattr(error, "status", Invalid.status)
        return _render(visit, pk, status=status, refusal=error, typed=visit.posted.get("reason"))
    outcome = f"Plan {plan.pk} is proposed. The hold stands until someone else approves it."
    return visit.done(outcome, reverse("web:plan", args=[plan.pk]))


def _render(visit: Visit, pk: int, **context: Any) -> HttpResponse:
    visit.check_reader("hold")
    hold = get_or_not_found(Hold.objects.select_related("recall__incident", "waiver"), pk, "hold")
    incident = hold.recall.incident
    [(_, requests)] = with_requests([hold], incident.key)
    why_not_act = why_not(visit.actor, Role.RESPONDER)
    return visit.render(
        "recalls/hold.html", hold=hold, requests=requests, incident=incident, why_not_act=why_not_act, **context
    )
