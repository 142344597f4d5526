"""The audit log."""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.http import HttpResponse

from approvals.audit import head
from incidents.models.incidents import incident_id
from incidents.services.audit_log import search_audit_log
from incidents.web.forms import VERBATIM, Form
from incidents.web.paging import Page, paginate
from incidents.web.visits import Visit, page

PAGE_SIZE = 50


class TimeField(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"})
    default_error_messages = {"invalid": "Use ISO 8601, such as 2026-03-01T06:00."}

    def to_python(self, value: Any) -> datetime | None:
        # Postgres takes fewer zones than Python does.
        try:
            parsed = super().to_python(value)
            return parsed and parsed.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError(self.error_messages["invalid"]) from None

    def prepare_value(self, value: Any) -> Any:
        """A browser shows a time that has a zone as blank, and the filter would then be lost."""
        try:
            parsed = self.to_python(value)
        except forms.ValidationError:
            return value
        return parsed and parsed.replace(tzinfo=None).isoformat(timespec="seconds")


class FilterForm(Form):
    actor = forms.CharField(required=False, max_length=200, widget=forms.TextInput(VERBATIM))
    action = forms.CharField(
        label="Action starts with",
        required=False,
        max_length=200,
        widget=forms.TextInput({**VERBATIM, "placeholder": "plan.approve"}),
    )
    incident = forms.IntegerField(required=False, min_value=1)
    since = TimeField(label="From (UTC)", required=False)
    until = TimeField(label="To (UTC)", required=False)


@page()
def audit_log(visit: Visit) -> HttpResponse:
    form = FilterForm(visit.request.GET)
    valid = form.is_valid()
    entries = search_audit_log(visit.actor, **form.cleaned_data)
    shown = paginate(visit.request, entries, PAGE_SIZE) if valid else Page([])
    length, last_hash = head()
    return visit.render(
        "audit/list.html",
        status=form.status,
        form=form,
        filtered=form.has_changed(),
        page=shown,
        rows=[(entry, incident_id(entry.topic)) for entry in shown.rows],
        length=length,
        head=last_hash,
    )
