"""The catalog's trust grades, and asking for more."""

import secrets
from typing import Any

from django import forms
from django.db.models import Count, Q
from django.http import HttpResponse

from approvals.access import why_not
from approvals.roles import Role
from incidents.models.jobs import Job
from incidents.models.trust import TrustBatch
from incidents.reports.views.exports import streamed
from incidents.trust.services.summary import SORTS, export_summary, summary
from incidents.web.forms import VERBATIM, Form
from incidents.web.paging import numbered, paginate
from incidents.web.visits import Visit, page
from lineage.trust.result import LETTERS
from lineage.trust.selection import TYPES

PAGE_SIZE = 50
BATCHES_A_PAGE = 5
TYPE_CHOICES = [("", "All types"), *((kind, words[0].upper() + words[1:]) for kind, (_, words) in TYPES.items())]
GRADES = (*LETTERS, "unverified")
# The sorts that start with their least value.
RISING = ("score", "asset")


class SummaryFilter(Form):
    q = forms.CharField(required=False, max_length=2000)
    grade = forms.ChoiceField(required=False, choices=[(one, one) for one in GRADES])
    type = forms.ChoiceField(required=False, choices=TYPE_CHOICES, widget=forms.Select({"aria-label": "Type"}))
    batch = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    sort = forms.ChoiceField(required=False, choices=[(way + one, one) for one in SORTS for way in ("", "-")])


class AskingForm(Form):
    nonce = forms.CharField(required=False, initial=secrets.token_urlsafe, widget=forms.HiddenInput)


class GradeForm(AskingForm):
    asset = forms.CharField(
        max_length=10_000,
        help_text="A table name, dbt id, dag.task, URN, or the address of its DataHub page.",
        widget=forms.TextInput({**VERBATIM, "placeholder": "schema.table"}),
    )


class BatchForm(AskingForm):
    type = forms.ChoiceField(required=False, choices=TYPE_CHOICES, initial="dataset")
    domain = forms.CharField(required=False, max_length=2000, widget=forms.TextInput(VERBATIM))
    query = forms.CharField(required=False, max_length=2000, label="Search", widget=forms.TextInput(VERBATIM))


@page()
def grades(visit: Visit) -> HttpResponse:
    return render_summary(visit)


def render_summary(visit: Visit, one: GradeForm | None = None, many: BatchForm | None = None) -> HttpResponse:
    visit.check_reader("trust grade")
    form = SummaryFilter(visit.request.GET, auto_id=False)
    filters = form.checked()
    counts = summary(**{**filters, "grade": ""}).aggregate(
        all=Count("pk"),
        unverified=Count("pk", filter=Q(latest__unverified=True)),
        **{str(letter): Count("pk", filter=Q(latest__grade=letter)) for letter in LETTERS},
    )

    def link(**changes: str) -> str:
        query = visit.request.GET.copy()
        query.clear()
        query.update({name: str(value) for name, value in (filters | changes).items() if value})
        return f"?{query.urlencode()}"

    def heading(name: str) -> dict[str, Any]:
        current = filters["sort"] or "grade"
        order = "ascending" if (name in RISING) == (current == name) else "descending"
        return {
            "url": link(sort=f"-{name}" if current == name else name),
            "order": name == current.lstrip("-") and order,
        }

    batches = paginate(visit.request, TrustBatch.objects.defer("urns"), BATCHES_A_PAGE, name="batches_")
    return visit.render(
        "trust/summary.html",
        status=one.status if one else many.status if many else 200,
        form=form,
        filters=filters,
        here=link(),
        page=numbered(visit.request, summary(**filters), PAGE_SIZE),
        total=counts[filters["grade"] or "all"],
        tiles=[(one, counts[one or "all"], link(grade=one)) for one in ("", *GRADES)],
        headings={name: heading(name) for name in SORTS},
        batches=batches,
        one=one or GradeForm(initial={"asset": visit.request.GET.get("asset")}, auto_id="one_%s"),
        many=many or BatchForm(auto_id="many_%s"),
        why_not_act=why_not(visit.actor, Role.RESPONDER),
        live=any(batch.state == Job.State.RUNNING for batch in batches.rows) and not (one or many),
    )


@page()
def download(visit: Visit) -> HttpResponse:
    return streamed(export_summary(visit.actor, **SummaryFilter(visit.request.GET).checked()))
