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
from approvals.rows import existing
from incidents.alerts.events import INCIDENT_MERGE
from incidents.alerts.services import grouping
from incidents.alerts.views.folds import SUBJECT, by_asset, folds, totals
from incidents.core.views.incident import find_incident
from incidents.models import Alert, Incident
from incidents.models.incidents import ACTIVE, KEY_PREFIX
from incidents.web import ID
from incidents.web.forms import Form, typed_reason
from incidents.web.paging import numbered, paginate
from incidents.web.visits import Visit, action, page
from lineage.core.urns import encode_name

ASSETS_A_PAGE = 50
ALERTS_A_PAGE = 20
MOST_SUGGESTED = 15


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
    single, whole = (_numbers(visit.posted.getlist(name)) for name in ("alert", "asset"))
    own = Alert.objects.filter(incident_id=pk).annotate(subject=SUBJECT)
    alike = own.filter(subject__in=own.filter(pk__in=whole).values("subject")).values_list("pk", flat=True)
    try:
        other = grouping.split(visit.actor, pk, {*single, *whole, *alike}, typed_reason(visit.posted))
    except (Invalid, Conflict, NotFound) as refusal:
        typed = {"reason": visit.posted.get("reason", ""), "chosen": single | whole}
        return _render(visit, pk, status=refusal.status, refusal=refusal, **typed)
    return visit.done(f"Split off from incident {pk}.", reverse("web:incident", args=[other.pk]))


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
        with form.showing(NotFound):
            if visit.posted is not None:
                grouping.merge(visit.actor, pk, into, typed_reason(visit.posted))
                return visit.done(f"Incident {pk} is merged into this one.", reverse("web:incident", args=[into]))
            target = _target(incident, into)
    return visit.render(
        "incidents/merge.html",
        status=form.status,
        incident=incident,
        form=form,
        target=target,
        reason=given.get("reason", ""),
        suggested=[] if target else _suggested(incident),
        totals=totals(incident.alerts.all()),
    )


def _target(incident: Incident, into: int) -> Incident:
    target = existing(Incident.objects.all(), into, "incident")
    if target == incident:
        raise Invalid("An incident cannot be merged into itself.")
    if not target.is_active:
        advice = f"Choose incident {target.merged_into_id} instead." if target.merged_into_id else "Reopen it first."
        raise Conflict(f"Incident {into} is {target.state}. {advice}")
    return target


def _suggested(incident: Incident) -> list[Incident]:
    """Those with the same cause, then those on the same asset, then the newest."""
    likeness = Case(When(causes__overlap=incident.causes, then=2), When(asset=incident.asset, then=1), default=0)
    others = Incident.objects.filter(state__in=ACTIVE).exclude(pk=incident.pk).defer("context", "targets", "drift")
    return list(others.annotate(likeness=likeness).order_by("-likeness", "-pk")[:MOST_SUGGESTED])


def _numbers(values: list[str]) -> set[int]:
    if not all(re.fullmatch(ID, value) for value in values):
        raise Invalid("Alerts are chosen by their numbers. Use the boxes in the list.")
    return set(map(int, values))


def _render(visit: Visit, pk: int, **context: Any) -> HttpResponse:
    incident = find_incident(visit, pk)
    wanted = AlertFilter(visit.request.GET).checked()
    found = incident.alerts.all()
    search = wanted["q"]
    like = wanted["like"]
    if like is None:
        named = Q(IContains(SUBJECT, search)) | Q(IContains(SUBJECT, encode_name(search)))
        found = found.filter(named | Q(title__icontains=search)) if search else found
        shown = numbered(visit.request, by_asset(found), ASSETS_A_PAGE)
        context["folds"] = folds(shown.rows)
    else:
        subject = Alert.objects.filter(pk=like).annotate(subject=SUBJECT).values_list("subject", flat=True).first()
        if subject is None:
            raise NotFound(f"There is no alert {like}.")
        found = found.filter(Exact(SUBJECT, subject))
        shown = paginate(visit.request, found, ALERTS_A_PAGE)
        context["subject"] = subject
    return visit.render(
        "incidents/alerts.html",
        incident=incident,
        page=shown,
        search=search,
        singly=like is not None,
        totals=totals(found),
        may_split=incident.is_active and why_not(visit.actor, Role.RESPONDER) is None,
        **context,
    )
