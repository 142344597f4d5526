"""What all forms share."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from django import forms

from approvals.errors import Conflict, Invalid, Refusal, TooFast

MAX_REASON_LENGTH = 4000
# For names and identifiers, which a phone would otherwise correct.
VERBATIM = {"autocapitalize": "none", "autocorrect": "off", "spellcheck": "false"}


class Form(forms.Form):
    refusal: Refusal | None = None

    @property
    def status(self) -> int:
        if self.refusal:
            return self.refusal.status
        return 400 if self.errors else 200

    def checked(self) -> dict[str, Any]:
        """The cleaned data. Raises Invalid with the first error, for a form that has no page to show its errors on."""
        for name, errors in self.errors.items():
            raise Invalid(f"{self[name].label}: {errors[0]}")
        return self.cleaned_data

    @contextmanager
    def catch_refusals(self, *others: type[Refusal]) -> Iterator[None]:
        """Catches a refusal that other input could avoid, and adds it to the form's errors."""
        correctable: tuple[type[Refusal], ...] = (Invalid, Conflict, TooFast, *others)
        try:
            yield
        except correctable as refusal:
            self.refusal = refusal
            self.add_error(None, str(refusal))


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


def password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class NewPasswordForm(Form):
    password = password_field("New password", "new-password", "At least 10 characters, and not a common password.")
    again = password_field("The same again", "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


def typed_reason(posted: Any) -> str:
    """Line breaks are normalized, because a browser counts one as one character and sends two."""
    reason: str = posted.get("reason", "").replace("\r\n", "\n").strip()
    if len(reason) > MAX_REASON_LENGTH:
        raise Invalid(f"A reason can have at most {MAX_REASON_LENGTH:,} characters; this one has {len(reason):,}.")
    return reason
