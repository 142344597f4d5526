"""One incident: what happened, and what next?"""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.urls import reverse

from approvals.access import why_not
from approvals.actors import Actor
from approvals.errors import Conflict, Invalid, NotFound
from approvals.models import Plan, Work
from approvals.models.work import OPEN_WORK
from approvals.roles import Role
from incidents.models import Incident, State
from incidents.models.incidents import WAITING
from incidents.services import incidents
from incidents.services.audit_log import AUDIT_ROLES
from incidents.services.recalls import start_recall, why_not_start
from incidents.services.tasks import DRAFT_FIX, MAP_IMPACT, READ_CONTEXT
from incidents.web.findings import findings, radius
from incidents.web.forms import Form, TimeField, typed_reason
from incidents.web.paging import paginate
from incidents.web.recall_progress import drift, progress
from incidents.web.timeline import timeline
from incidents.web.topic_plans import topic_plans
from incidents.web.visits import Visit, action, page

PAGE_SIZE = 10
ACTIONS: dict[str, tuple[Callable[[Actor, int, str], Incident], str]] = {
    "acknowledge": (incidents.acknowledge, "The incident is acknowledged."),
    "diagnose": (incidents.diagnose_again, "A new diagnosis was asked for."),
    "resolve": (incidents.resolve, "The incident is resolved."),
    "reopen": (incidents.reopen, "The incident is reopened."),
}


@page()
def incident(visit: Visit, pk: int) -> HttpResponse:
    return _render(visit, pk)


@action("web:incident")
def act(visit: Visit, pk: int, verb: str) -> HttpResponse:
    service, outcome = ACTIONS[verb]
    try:
        service(visit.actor, pk, typed_reason(visit.posted))
    except (Invalid, Conflict) as refusal:
        return _render(visit, pk, status=refusal.status, refusal=refusal, typed=visit.posted.get("reason"))
    return visit.done(outcome, reverse("web:incident", args=[pk]))


class StartForm(Form):
    last_good = TimeField(required=False)


@action("web:incident")
def recall(visit: Visit, pk: int) -> HttpResponse:
    form = StartForm(visit.posted)
    try:
        if not form.is_valid():
            raise Invalid(f"The time at which it was last good cannot be read. {form.errors['last_good'][0]}")
        start_recall(visit.actor, pk, typed_reason(visit.posted), form.cleaned_data["last_good"])
    except (Invalid, Conflict) as refusal:
        return _render(visit, pk, status=refusal.status, refusal=refusal, typed=visit.posted.get("reason"))
    return visit.done("The recall has started.", reverse("web:recall", args=[pk]))


@page()
def earlier_diagnosis(visit: Visit, pk: int, record_id: int) -> HttpResponse:
    shown = _find(visit, pk)
    record = shown.diagnoses.filter(pk=record_id).first()
    if record is None:
        raise NotFound(f"Incident {pk} has no diagnosis {record_id}.")
    return visit.render("incidents/diagnosis.html", incident=shown, record=record, findings=findings(record.value))


def _find(visit: Visit, pk: int) -> Incident:
    visit.check_reader("incident")
    found = Incident.objects.select_related("diagnosis", "impact", "fix", "recall").filter(pk=pk).first()
    if found is None:
        raise NotFound(f"There is no incident {pk}.")
    return found


def _render(visit: Visit, pk: int, **context: Any) -> HttpResponse:
    shown, request = _find(visit, pk), visit.request
    plans = topic_plans(visit, Plan.objects.filter(topic=shown.key))
    recalled = progress(shown.recall) if hasattr(shown, "recall") else None
    earlier = shown.diagnoses.exclude(pk=shown.diagnosis_id or 0).defer("policy")
    work = Work.objects.filter(OPEN_WORK, task__in=(READ_CONTEXT, MAP_IMPACT, DRAFT_FIX), key=str(pk))
    tasks = set(work.values_list("task", flat=True))
    return visit.render(
        "incidents/detail.html",
        incident=shown,
        findings=findings(shown.diagnosis.value, shown.context) if shown.diagnosis else None,
        radius=radius(shown.impact.value) if shown.impact else None,
        outdated=shown.state in (*WAITING, State.FAILED),
        reading_context=bool(tasks - {DRAFT_FIX}),
        plans=plans,
        progress=recalled,
        why_not_recall=why_not(visit.actor, Role.RESPONDER) or why_not_start(shown, None),
        drift=drift(shown),
        alerts=paginate(request, shown.alerts.all(), PAGE_SIZE, name="alerts_"),
        earlier=paginate(request, earlier, PAGE_SIZE, name="diagnoses_"),
        timeline=timeline(request, shown.key),
        why_not_act=why_not(visit.actor, Role.RESPONDER),
        may_audit=why_not(visit.actor, AUDIT_ROLES) is None,
        live=shown.state in WAITING or plans.in_progress or bool(tasks or (recalled and recalled.tasks)),
        **context,
    )
