"""Reading and downloading a postmortem, and downloading the audit log."""

from typing import cast

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from approvals.errors import Invalid
from incidents.reports.services.audit_export import export_audit_log
from incidents.reports.services.exports import Export
from incidents.reports.services.postmortem import postmortem
from incidents.reports.views.audit import FilterForm
from incidents.web.visits import Visit, page


@page()
def read_postmortem(visit: Visit, pk: int) -> HttpResponse:
    return visit.render("reports/postmortem.html", document=postmortem(visit.actor, pk), pk=pk)


@page()
def download_postmortem(visit: Visit, pk: int) -> HttpResponse:
    document = postmortem(visit.actor, pk)
    return HttpResponse(document.as_markdown(), "text/markdown; charset=utf-8", headers=_saved_as(document.filename))


@page()
def download_audit_log(visit: Visit) -> HttpResponse:
    form = FilterForm(visit.request.GET)
    if not form.is_valid():
        raise Invalid(" ".join(f"{field.label}: {problem}" for field in form for problem in field.errors))
    return streamed(export_audit_log(visit.actor, visit.request.GET.get("format", "jsonl"), **form.cleaned_data))


def streamed(export: Export) -> HttpResponse:
    response = StreamingHttpResponse(export.chunks, export.content_type, headers=_saved_as(export.filename))
    return cast(HttpResponse, response)


def _saved_as(filename: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(True, filename)}
