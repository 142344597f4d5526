"""Searching for an asset, and all that Headwater has on one."""

import secrets
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from approvals.access import why_not
from approvals.roles import Role
from incidents.core.services.asset_records import gated, incidents_about
from incidents.core.services.asset_search import Found, identify, search_assets
from incidents.core.services.attention import UNRESOLVED
from incidents.gate.services.asking import ASKERS
from incidents.gate.services.standing import baseline_for
from incidents.models import Hold
from incidents.models.incidents import WAITING
from incidents.models.trust import TrustAsset
from incidents.web.forms import Form
from incidents.web.visits import Visit, page
from lineage.core.errors import InvalidInput
from lineage.core.snapshot import Asset
from lineage.core.urns import is_asset_urn, name_of
from lineage.gateways.datahub.spellings import LONGEST
from lineage.trust.selection import TYPES

SHORTEST = 2
SUGGESTED = 8
LISTED = 25
GRADES = 8


class SearchForm(Form):
    """`asset` is the name of the new-incident form's field."""

    q = forms.CharField(label="Search", required=False, max_length=LONGEST)
    asset = forms.CharField(required=False, max_length=LONGEST)
    urn = forms.CharField(label="URN", required=False, max_length=LONGEST)


def search_context(visit: Visit) -> dict[str, Any]:
    """What assets/_search.html needs."""
    return {"may_open": why_not(visit.actor, Role.RESPONDER) is None, "nonce": secrets.token_urlsafe()}


@page()
def suggestions(visit: Visit) -> HttpResponse:
    visit.check_reader("asset")
    asked = SearchForm(visit.request.GET).checked()
    text = asked["q"] or asked["asset"]
    # A fragment, which needs none of the navigation's counts.
    return render(visit.request, "assets/_suggestions.html", _results(text, SUGGESTED) | search_context(visit))


@page()
def asset(visit: Visit) -> HttpResponse:
    visit.check_reader("asset")
    asked = SearchForm(visit.request.GET).checked()
    given = asked["urn"]
    status = 200
    if given:
        try:
            found = identify(given)
        except InvalidInput:
            found = Found([])
            status = 400
        if len(found.assets) == 1:
            return _asset_page(visit, found.assets[0], found.problem)
    results = _results(given or asked["q"], LISTED)
    if given and status == 200 and not results["rows"]:
        status = 503 if results["problem"] else 404
    return visit.render("assets/search.html", status=status, given=given, **results, **search_context(visit))


def _results(text: str, most: int) -> dict[str, Any]:
    found = Found([])
    invalid = ""
    try:
        found = search_assets(text, most) if len(text) >= SHORTEST else found
    except InvalidInput as error:
        invalid = str(error)
    urns = [urn for one in found.assets for urn in one.urns]
    troubled = set(UNRESOLVED.filter(asset__in=urns).values_list("asset", flat=True).distinct())
    rows = [(one, not troubled.isdisjoint(one.urns), is_asset_urn(one.urn)) for one in found.assets]
    return {
        "text": text,
        "searched": len(text) >= SHORTEST,
        "rows": rows,
        "full": len(rows) == most,
        "problem": found.problem,
        "invalid": invalid,
    }


def _asset_page(visit: Visit, found: Asset, problem: str) -> HttpResponse:
    urns = list(found.urns)
    incidents = incidents_about(urns, LISTED + 1)
    # "active" sorts before the states of a released hold.
    holds = list(Hold.objects.filter(urns__overlap=urns).select_related("recall").order_by("state", "-pk")[:LISTED])
    graded = TrustAsset.objects.filter(urns__overlap=urns).exclude(latest=None).order_by("-latest_id").first()
    grades = graded.grades.exclude(score=None).defer("result", "policy").order_by("-pk")[:GRADES] if graded else []
    is_model = found.type in ("mlModel", "mlModelGroup")
    models = [(one, baseline_for(one.urn, one.groups)) for one in gated(urns)[:3]] if is_model else []
    return visit.render(
        "assets/asset.html",
        subject=found,
        name=name_of(found.urn),
        problem=problem,
        incidents=incidents[:LISTED],
        more=len(incidents) > LISTED,
        unresolved=next((one for one, _ in incidents if one.is_active), None),
        holds=holds,
        held=next((one for one in holds if one.blocks), None),
        grades=list(grades),
        blocked=next((one for one, _ in models if one.decided and one.decided.verdict == "block"), None),
        is_model=is_model,
        models=models,
        walkable=is_asset_urn(found.urn),
        gradable=found.type in TYPES,
        may_check=why_not(visit.actor, ASKERS) is None,
        live=any(one.state in WAITING for one, _ in incidents),
        **search_context(visit),
    )


urlpatterns = [
    path("assets/", asset, name="asset"),
    path("assets/suggestions/", suggestions, name="asset_suggestions"),
]
