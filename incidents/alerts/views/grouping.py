"""Regrouping by hand: an incident's alerts, splitting some of them off, and merging."""

import re
from typing import Any

from django import forms
from django.db.models import Case, Q, When
from django.db.models.lookups import Exact, IContains
from django.http import HttpResponse
from django.urls import reverse

from approvals.access import require, why_not
from approvals.errors import Conflict, Invalid, NotFound
from approvals.roles import Role
from approvals.rows import get_or_not_found
from incidents.alerts.events import INCIDENT_MERGE
from incidents.alerts.services import grouping
from incidents.alerts.views.folds import SUBJECT, by_asset, load_folds, totals
from incidents.core.views.incident import find_incident
from incidents.models import Alert, Incident
from incidents.models.incidents import ACTIVE, KEY_PREFIX
from incidents.web import ID
from incidents.web.forms import Form, typed_reason
from incidents.web.paging import numbered, paginate
from incidents.web.visits import Visit, action, page
from lineage.core.urns import encode_name

ASSETS_PER_PAGE = 50
ALERTS_PER_PAGE = 20
MAX_SUGGESTED = 15


class NumberField(forms.RegexField):
    def __init__(self, noun: str, **options: Any) -> None:
        super().__init__(f"^#?{ID}$", strip=True, error_messages={"invalid": f"Give {noun}'s number."}, **options)

    def clean(self, value: Any) -> int | None:
        text = super().clean(value)
        return int(text.lstrip("#")) if text else None


class AlertFilter(Form):
    q = forms.CharField(label="Search", required=False, max_length=2000)
    # One of the asset's alerts stands for it, since a URN can be too long for an address.
    like = NumberField("an alert", required=False)


class MergeForm(Form):
    into = NumberField(
        "an incident", label="Or give its number", widget=forms.TextInput({"inputmode": "numeric", "placeholder": "#"})
    )


@page()
def alerts(visit: Visit, pk: int) -> HttpResponse:
    return _render(visit, pk)


@action("web:alerts")
def split(visit: Visit, pk: int) -> HttpResponse:
    alert_ids, asset_alert_ids = (_parse_ids(visit.posted.getlist(name)) for name in ("alert", "asset"))
    own = Alert.objects.filter(incident_id=pk).annotate(subject=SUBJECT)
    on_chosen_assets = own.filter(subject__in=own.filter(pk__in=asset_alert_ids).values("subject")).values_list(
        "pk", flat=True
    )
    try:
        new_incident = grouping.split(
            visit.actor, pk, {*alert_ids, *asset_alert_ids, *on_chosen_assets}, typed_reason(visit.posted)
        )
    except (Invalid, Conflict, NotFound) as refusal:
        typed = {"reason": visit.posted.get("reason", ""), "chosen": alert_ids | asset_alert_ids}
        return _render(visit, pk, status=refusal.status, refusal=refusal, **typed)
    return visit.done(f"Split off from incident {pk}.", reverse("web:incident", args=[new_incident.pk]))


@page(form=True)
def merge(visit: Visit, pk: int) -> HttpResponse:
    """Choosing the other incident only shows the two together. The merge is a second step."""
    require(visit.actor, Role.RESPONDER, INCIDENT_MERGE, f"{KEY_PREFIX}{pk}")
    incident = find_incident(visit, pk)
    target = None
    given = visit.request.GET if visit.posted is None else visit.posted
    form = MergeForm(given if visit.posted is not None or "into" in given else None)
    if form.is_valid():
        into = form.cleaned_data["into"]
        with form.catch_refusals(NotFound):
            if visit.posted is not None:
                grouping.merge(visit.actor, pk, into, typed_reason(visit.posted))
                return visit.done(f"Incident {pk} is merged into this one.", reverse("web:incident", args=[into]))
            target = _load_merge_target(incident, into)
    return visit.render(
        "incidents/merge.html",
        status=form.status,
        incident=incident,
        form=form,
        target=target,
        reason=given.get("reason", ""),
        suggested=[] if target else _suggest_merge_targets(incident),
        totals=totals(incident.alerts.all()),
    )


def _load_merge_target(incident: Incident, into: int) -> Incident:
    target = get_or_not_found(Incident.objects.all(), into, "incident")
    if target == incident:
        raise Invalid("An incident cannot be merged into itself.")
    if not target.is_active:
        advice = f"Choose incident {target.merged_into_id} instead." if target.merged_into_id else "Reopen it first."
        raise Conflict(f"Incident {into} is {target.state}. {advice}")
    return target


def _suggest_merge_targets(incident: Incident) -> list[Incident]:
    """Those with the same cause, then those on the same asset, then the newest."""
    likeness = Case(When(causes__overlap=incident.causes, then=2), When(asset=incident.asset, then=1), default=0)
    others = Incident.objects.filter(state__in=ACTIVE).exclude(pk=incident.pk).defer("context", "targets", "drift")
    return list(others.annotate(likeness=likeness).order_by("-likeness", "-pk")[:MAX_SUGGESTED])


def _parse_ids(values: list[str]) -> set[int]:
    if not all(re.fullmatch(ID, value) for value in values):
        raise Invalid("Alerts are chosen by their numbers. Use the boxes in the list.")
    return set(map(int, values))


def _render(visit: Visit, pk: int, **context: Any) -> HttpResponse:
    incident = find_incident(visit, pk)
    filters = AlertFilter(visit.request.GET).checked()
    matching = incident.alerts.all()
    search = filters["q"]
    like = filters["like"]
    if like is None:
        named = Q(IContains(SUBJECT, search)) | Q(IContains(SUBJECT, encode_name(search)))
        matching = matching.filter(named | Q(title__icontains=search)) if search else matching
        shown = numbered(visit.request, by_asset(matching), ASSETS_PER_PAGE)
        context["folds"] = load_folds(shown.rows)
    else:
        subject = Alert.objects.filter(pk=like).annotate(subject=SUBJECT).values_list("subject", flat=True).first()
        if subject is None:
            raise NotFound(f"There is no alert {like}.")
        matching = matching.filter(Exact(SUBJECT, subject))
        shown = paginate(visit.request, matching, ALERTS_PER_PAGE)
        context["subject"] = subject
    return visit.render(
        "incidents/alerts.html",
        incident=incident,
        page=shown,
        search=search,
        singly=like is not None,
        totals=totals(matching),
        may_split=incident.is_active and why_not(visit.actor, Role.RESPONDER) is None,
        **context,
    )
