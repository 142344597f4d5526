"""Choosing the owners that one answers for."""

from typing import cast

from django import forms
from django.http import HttpResponse
from django.urls import reverse

from approvals.models import User
from incidents.core.services import owners
from incidents.web.forms import VERBATIM, Form
from incidents.web.visits import Visit, page
from lineage.core.urns import name_of


class OwnersForm(Form):
    another = forms.CharField(
        label="Another owner",
        required=False,
        max_length=owners.MAX_URN_LENGTH,
        help_text="The URN of a group or a user in DataHub.",
        widget=forms.TextInput({**VERBATIM, "placeholder": f"{owners.TEAM}finance"}),
    )


@page(form=True)
def choose_owners(visit: Visit) -> HttpResponse:
    visit.check_reader("owner")
    user = cast(User, visit.actor.user)
    form = OwnersForm(visit.posted)
    ticked = visit.posted.getlist("owner") if form.is_bound else owners.chosen_owners(user)
    if form.is_valid():
        with form.catch_refusals():
            another = form.cleaned_data["another"]
            owners.choose_owners(visit.actor, [*ticked, another] if another else ticked)
            return visit.done("Saved. Home now puts what they own first.", reverse("web:home"))
    matched = owners.matched_owners(user)
    offered = sorted((owners.seen_owners() - set(matched)) | set(ticked), key=lambda urn: (name_of(urn).lower(), urn))
    groups = {
        label: [urn for urn in offered if urn.startswith(prefix)]
        for label, prefix in (("Teams", owners.TEAM), ("People", owners.PERSON))
    }
    return visit.render(
        "home/owners.html", status=form.status, form=form, matched=matched, groups=groups, ticked=set(ticked)
    )
