"""The Evaluation page."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import path, reverse

from approvals.access import why_not
from approvals.roles import Role
from evaluation.metadata.grading.layout import RESULTS, gate_grids, grids, headline, pipeline_grids, recall_grids
from evaluation.metadata.grading.report import DEFAULT_CASES, DEFAULT_SEED, MAX_SEED, Report
from evaluation.models import Run, RunState
from evaluation.runs.services import report_of, start_run
from incidents.web.forms import Form
from incidents.web.visits import Visit, page

# The largest graphs come later than this, and would keep a worker that has other duties for too long.
MAX_CASES = 200
WRONG_SHOWN = 100
STATES = {True: "healthy", False: "failed", None: "inconclusive"}


class RunForm(Form):
    cases = forms.IntegerField(min_value=1, max_value=MAX_CASES, initial=DEFAULT_CASES)
    seed = forms.IntegerField(min_value=0, max_value=MAX_SEED, initial=DEFAULT_SEED)


@page(form=True)
def evaluation(visit: Visit) -> HttpResponse:
    visit.check_reader("evaluation")
    form = RunForm(visit.posted)
    if form.is_valid():
        with form.catch_refusals():
            start_run(visit.actor, **form.cleaned_data)
            return visit.done("The evaluation has started.", reverse("evaluation"))
    run = Run.objects.filter(state=RunState.DONE).order_by("finished_at", "pk").last()
    running = Run.objects.filter(state=RunState.RUNNING).first()
    newest = Run.objects.defer("outcomes").order_by("pk").last()
    return visit.render(
        "evaluation/latest.html",
        status=form.status,
        form=form,
        cannot_start=why_not(visit.actor, Role.RESPONDER),
        live=running is not None,
        running=running,
        failed=newest if newest and newest.state == RunState.FAILED else None,
        run=run,
        shown=WRONG_SHOWN,
        **(_report_context(report_of(run)) if run else {}),
    )


def _report_context(report: Report) -> dict[str, Any]:
    return {
        "report": report,
        "headline": headline(report),
        "targets": [(target, STATES[target.met], RESULTS[target.met]) for target in report.targets],
        "pipeline_grids": pipeline_grids(report.pipelines) if report.pipelines else [],
        "grids": grids(report) + (gate_grids(report.gate) if report.gate else []),
        "recall_grids": recall_grids(report.recalls) if report.recalls else [],
    }


urlpatterns = [path("", evaluation, name="evaluation")]
