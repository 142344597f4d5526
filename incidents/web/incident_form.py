"""Opening an incident by hand."""

import json
import secrets
from typing import Any

from django import forms
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse

from approvals.access import require
from approvals.roles import Role
from incidents.services.idempotency import once
from incidents.services.incidents import open_incident
from incidents.services.lookup import look_up
from incidents.web.candidates import explained
from incidents.web.findings import Some
from incidents.web.forms import VERBATIM, Form
from incidents.web.visits import Visit, page
from lineage.core.errors import LineageError


class IncidentForm(Form):
    asset = forms.CharField(
        help_text="Where the problem shows: a table name, dbt id, dag.task, URN, or the address of its DataHub page.",
    )
    column = forms.CharField(
        required=False, max_length=500, help_text="If only one column looks wrong.", widget=forms.TextInput(VERBATIM)
    )
    title = forms.CharField(required=False, max_length=1000, help_text="The asset's name is used if you give none.")
    nonce = forms.CharField(required=False, initial=secrets.token_urlsafe, widget=forms.HiddenInput)


@page(form=True)
def new_incident(visit: Visit) -> HttpResponse:
    require(visit.actor, Role.RESPONDER, "incident.open", "incidents")
    posted = visit.posted and visit.posted.copy()
    if posted and posted.get("choice"):
        posted["asset"] = posted["choice"]
    form = IncidentForm(posted, initial={name: visit.request.GET.get(name) for name in ("asset", "column", "title")})
    offered: Some[str] | None = None
    if form.is_valid():
        try:
            return HttpResponseRedirect(reverse("web:incident", args=[_open(visit, **form.cleaned_data)]))
        except LineageError as error:
            message, offered = explained(str(error), getattr(error, "candidates", ()))
            form.add_error("asset", message)
    return visit.render("incidents/new.html", status=form.status, form=form, offered=offered)


def _open(visit: Visit, asset: str, column: str, title: str, nonce: str) -> int:
    """A double click opens one incident. The same form, sent with other values, opens another."""
    arguments: dict[str, Any] = look_up(visit.actor, asset) | {"column": column, "title": title}
    key = nonce and json.dumps([nonce, asset, column, title])
    return once(visit.actor, key, None, lambda: open_incident(visit.actor, **arguments).pk)
