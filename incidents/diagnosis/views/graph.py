"""A diagnosis's graph and charts: the part that htmx loads, or a page of its own without JavaScript."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.template import Context
from django.urls import path

from approvals.errors import NotFound
from incidents.core.views.incident import find_incident
from incidents.diagnosis.services.illustrations import ask_for_picture, stored_picture
from incidents.diagnosis.views.graph_view import LineageView
from incidents.diagnosis.views.plots import Figure, figure
from incidents.models import Incident
from incidents.web.tags import register
from incidents.web.visits import Visit, page
from lineage.core.evidence import Evidence
from lineage.reports.illustration.result import key_of

# How long the page waits before it asks again for a picture that a worker is still drawing.
POLL_DELAYS_MS = (200, 300, 500, 1000, 1000, 2000, 3000, 5000, 10000)


@page()
def lineage(visit: Visit, pk: int, record_id: int) -> HttpResponse:
    incident = find_incident(visit, pk)
    request = visit.request
    if not incident.diagnoses.filter(pk=record_id).exists():
        raise NotFound(f"Incident {pk} has no diagnosis {record_id}.")
    picture = stored_picture(incident, record_id)
    view = LineageView(picture) if picture else None
    valid_counts = {str(count): count for count in range(len(POLL_DELAYS_MS))}
    polls = valid_counts.get(request.GET.get("looks", ""), 0)
    context: dict[str, Any] = {
        "incident": incident,
        "record_id": record_id,
        "lineage": view,
        "failure": "" if view else ask_for_picture(record_id, retry=not polls),
        "looks": min(polls + 1, len(POLL_DELAYS_MS) - 1),
        "wait": POLL_DELAYS_MS[polls],
        "slow": polls == len(POLL_DELAYS_MS) - 1,
        "node": request.GET.get("node"),
        "row": view.rows.get(request.GET.get("node", "")) if view else None,
    }
    if "HX-Request" not in request.headers:
        return visit.render("lineage/page.html", **context)
    if context["node"]:
        return render(request, "lineage/_node.html", context)
    # The page was rendered before the charts were drawn, so they are sent with the graph.
    figures = {key: figure(plot) for key, plot in picture.plots.items()} if picture else {}
    return render(request, "lineage/_card.html", context | {"figures": figures})


@register.simple_tag(takes_context=True)
def lineage_of(context: Context, incident: Incident, record_id: int) -> LineageView | None:
    """Read once for a page, however many of its parts ask."""
    cache = vars(context["request"]).setdefault("lineages", {})
    if record_id not in cache:
        picture = stored_picture(incident, record_id)
        cache[record_id] = LineageView(picture) if picture else None
    view: LineageView | None = cache[record_id]
    return view


@register.filter
def figure_of(view: LineageView | None, evidence: Evidence) -> Figure | None:
    plot = view.picture.plots.get(key_of(evidence)) if view else None
    return figure(plot) if plot else None


register.filter("key", key_of)

urlpatterns = [path("incidents/<id:pk>/diagnoses/<id:record_id>/lineage/", lineage, name="lineage")]
