"""A recall's page: how it stands, who must do what, and the proof."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from django.db.models import Q, QuerySet, Window
from django.db.models.functions import FirstValue
from django.http import HttpResponse
from django.urls import reverse

from approvals.access import why_not
from approvals.actors import Actor
from approvals.errors import Conflict, Invalid, NotFound
from approvals.models import Plan
from approvals.roles import Role
from approvals.work import steps_of
from incidents.core.events import EFFECT_APPLIED, EFFECT_SKIPPED
from incidents.core.services.plans import RECALL_KINDS
from incidents.core.views.timeline import timeline
from incidents.core.views.topic_plans import topic_plans
from incidents.models import WORST_FIRST, Hold, Incident, Recall
from incidents.recalls.services import lifecycle
from incidents.recalls.services.partial_maps import ask_acceptance
from incidents.recalls.services.waivers import ask_withdrawal
from incidents.recalls.tasks import FOLLOW_RECALL
from incidents.recalls.views.board import board
from incidents.recalls.views.hold_lists import HoldFilter, with_requests
from incidents.recalls.views.progress import drift, progress
from incidents.web.forms import typed_reason
from incidents.web.paging import numbered
from incidents.web.visits import Visit, action, page
from lineage.core.errors import LineageError

PAGE_SIZE = 50
EFFECT_EVENTS = (EFFECT_APPLIED, EFFECT_SKIPPED)
ACTIONS: dict[str, tuple[Callable[[Actor, int, str], Incident], str]] = {
    "accept-map": (ask_acceptance, "Accepting the partial map is proposed. Someone else must approve it."),
    "confirm-leaf": (lifecycle.confirm_leaf, "The cause is confirmed as a leaf."),
    "map": (lifecycle.start_recall, "The map is being tried again."),
    "recover": (lifecycle.ask_recovery, "A recovery plan was requested."),
    "verify": (lifecycle.ask_verification, "A verification was requested."),
    "withdraw": (ask_withdrawal, "The withdrawal is proposed. The holds stand until someone else approves it."),
}


@page()
def recall(visit: Visit, pk: int) -> HttpResponse:
    return _render(visit, pk)


@action("web:recall")
def act(visit: Visit, pk: int, verb: str) -> HttpResponse:
    service, outcome = ACTIONS[verb]
    try:
        service(visit.actor, pk, typed_reason(visit.posted))
    except (Invalid, Conflict, LineageError) as error:
        status = getattr(error, "status", Invalid.status)
        return _render(visit, pk, status=status, refusal=error, typed=visit.posted.get("reason"))
    return visit.done(outcome, reverse("web:recall", args=[pk]))


def _by_owner(holds: QuerySet[Hold]) -> QuerySet[Hold]:
    """Each owner's holds together, the worst first. Owners come in the order of their worst hold."""

    def of_worst_hold(field: str) -> Window:
        return Window(FirstValue(field), partition_by="owners", order_by=WORST_FIRST)

    owners = (of_worst_hold("is_cause").desc(), of_worst_hold("harm_weight").desc(), of_worst_hold("pk").asc())
    return holds.order_by(*owners, *WORST_FIRST)


def _render(visit: Visit, pk: int, **context: Any) -> HttpResponse:
    visit.check_reader("recall")
    recall = Recall.objects.select_related("incident").filter(incident=pk).first()
    if recall is None:
        raise NotFound(f"Incident {pk} has no recall. A responder starts one on the incident's page.")
    incident = recall.incident
    recall_progress = progress(recall)
    plans = topic_plans(visit, Plan.objects.filter(topic=incident.key, kind__in=RECALL_KINDS))
    form = HoldFilter(visit.request.GET, recall.holds.all(), state="all")
    matching = form.matching()
    by_owner = _by_owner(matching)
    holds = numbered(visit.request, by_owner.select_related("waiver"), PAGE_SIZE)
    groups = groupby(with_requests(holds.rows, incident.key), lambda row: row[0].owners)
    return visit.render(
        "recalls/detail.html",
        **{"status": form.status, **context},
        incident=incident,
        recall=recall,
        causes=list(recall.holds.filter(is_cause=True).order_by("pk").values_list("asset", flat=True)),
        progress=recall_progress,
        steps=steps_of(FOLLOW_RECALL.name, pk) if recall_progress.tasks else [],
        board=board(recall),
        drift=drift(incident),
        plans=plans,
        form=form,
        page=holds,
        total=matching.count(),
        groups=[(owners, list(rows)) for owners, rows in groups],
        # Single writes would bury the other events here. Each plan's own page lists them.
        timeline=timeline(visit.request, incident.key, Q(at__gte=recall.created_at) & ~Q(action__in=EFFECT_EVENTS)),
        why_not_act=why_not(visit.actor, Role.RESPONDER),
        live=bool(recall_progress.tasks or plans.waiting) or plans.in_progress,
    )
