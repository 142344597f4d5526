"""Roles and tokens as the account and people pages offer them."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import F, QuerySet

from approvals.models import Token, User
from approvals.roles import SERVICE_ROLES, Role, Scope
from approvals.tokens import DEFAULT_LIFETIME, DEFAULT_SCOPES, MAX_NAME_LENGTH
from incidents.web.forms import Form

ROLES = {
    Role.VIEWER: "Reads incidents, recalls, holds and plans.",
    Role.RESPONDER: "Opens, diagnoses and resolves incidents, runs recalls, and asks for waivers and rollbacks.",
    Role.AUDITOR: "Reads the audit log.",
    Role.ADMIN: "Manages people, roles and service tokens, and reads the audit log.",
    Role.CATALOG_APPROVER: "Approves plans that write to DataHub, such as a recall's tags.",
    Role.CODE_APPROVER: "Approves opening a drafted fix as a pull request.",
    Role.RECOVERY_APPROVER: "Approves recovery steps, waivers, and withdrawing a recall.",
    Role.ML_APPROVER: "Approves model rollbacks, the gate's baselines and exemptions, and waivers of ML assets.",
}
SCOPES = {
    Scope.READ: "Read what its roles can see.",
    Scope.WRITE: "Send alerts and serving reports, and act on incidents and recalls.",
    Scope.APPROVE: "Approve and reject plans as you.",
}
LIFETIMES = {"7": "In 7 days", "30": "In 30 days", "90": "In 90 days", "365": "In a year", "never": "Never"}


def checkboxes(described: Mapping[Any, str], initial: Collection[str], *, required: bool = True) -> forms.Field:
    """A checkbox for each member of an enum, labelled with its description."""
    members = {str(member): member for member in described}
    return forms.TypedMultipleChoiceField(
        coerce=members.get,
        choices=list(described.items()),
        initial=list(initial),
        required=required,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )


class TokenForm(Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="What will use it.")
    scopes = checkboxes(SCOPES, DEFAULT_SCOPES)
    lifetime = forms.ChoiceField(label="Expires", choices=list(LIFETIMES.items()), initial=str(DEFAULT_LIFETIME.days))

    def clean_lifetime(self) -> timedelta | None:
        days = self.cleaned_data["lifetime"]
        return None if days == "never" else timedelta(days=int(days))


class ServiceTokenForm(TokenForm):
    roles = checkboxes({role: ROLES[role] for role in ROLES if role in SERVICE_ROLES}, [Role.RESPONDER])
    scopes = checkboxes({scope: SCOPES[scope] for scope in DEFAULT_SCOPES}, DEFAULT_SCOPES)
    field_order = ["name", "roles"]


def tokens_of(user: User | None) -> QuerySet[Token]:
    """With no user, the service tokens. The revoked come last."""
    return Token.objects.filter(user=user).order_by(F("revoked_at").desc(nulls_first=True), "-pk")
