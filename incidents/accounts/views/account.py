"""A person's own roles, ways to sign in, and tokens."""

from typing import Any, cast

from django.conf import settings
from django.contrib import auth
from django.http import HttpResponse
from django.urls import reverse

from approvals import audit, people, tokens
from approvals.errors import Conflict, Invalid, TooFast
from approvals.login import passwords_allowed
from approvals.models import Identity, User
from approvals.oidc import flow
from incidents.accounts.views.access import ROLES, TokenForm, tokens_of
from incidents.core.services.owners import chosen_owners
from incidents.web.forms import Form, NewPasswordForm, password_field
from incidents.web.visits import Visit, action, page


class PasswordForm(NewPasswordForm):
    current = password_field("Current password", "current-password")
    field_order = ["current"]


class LinkForm(Form):
    prefix = "link"

    current = password_field("Your password here", "current-password")


@page()
def account(visit: Visit) -> HttpResponse:
    return _render(visit)


@action("web:account")
def change_password(visit: Visit) -> HttpResponse:
    form = PasswordForm(visit.posted)
    if form.is_valid():
        with form.catch_refusals():
            _confirm_password(visit, form.cleaned_data["current"], "user.password")
            people.set_password(visit.actor, _user(visit), form.cleaned_data["password"])
            auth.update_session_auth_hash(visit.request, _user(visit))
            return visit.done("Your password is changed, and your other sessions are ended.", reverse("web:account"))
    return _render(visit, status=form.status, password_form=form)


@action("web:account")
def link_sso(visit: Visit) -> HttpResponse:
    form = LinkForm(visit.posted)
    if form.is_valid():
        with form.catch_refusals():
            if _identity(visit):
                raise Conflict("Your account is linked already.")
            _confirm_password(visit, form.cleaned_data["current"], "user.link")
            address = flow.begin(visit.request, reverse("web:account"), linking=_user(visit))
            # Not a redirect, which `form-action 'self'` would stop.
            response = visit.render("login/leaving.html", address=address, oidc=settings.HEADWATER_OIDC)
            response["Refresh"] = f"0; url={address}"
            return response
    return _render(visit, status=form.status, link_form=form)


@action("web:account")
def create_token(visit: Visit) -> HttpResponse:
    form = TokenForm(visit.posted)
    if form.is_valid():
        with form.catch_refusals():
            token, secret = tokens.create_personal_token(visit.actor, _user(visit), **form.cleaned_data)
            # Not a redirect, which would have to keep the secret somewhere on the way.
            return _render(visit, status=201, token=token, secret=secret)
    return _render(visit, status=form.status, token_form=form)


@action("web:account")
def revoke_token(visit: Visit, token_id: int) -> HttpResponse:
    token = tokens.revoke_token(visit.actor, token_id)
    return visit.done(f"The token “{token.name}” is revoked.", visit.next_or(reverse("web:account")))


def _confirm_password(visit: Visit, password: str, purpose: str) -> None:
    """Through the login's backends, so that guesses from an unattended session count towards the lockout."""
    if auth.authenticate(visit.request, username=visit.actor.name, password=password) is None:
        locked = getattr(visit.request, "axes_locked_out", False)
        error = TooFast("Too many failed attempts. Try later.") if locked else Invalid("The current password is wrong.")
        raise audit.refuse(visit.actor, purpose, _user(visit).key, error)


def _user(visit: Visit) -> User:
    return cast(User, visit.actor.user)


def _identity(visit: Visit) -> Identity | None:
    oidc = settings.HEADWATER_OIDC
    return Identity.objects.filter(user=_user(visit), issuer=oidc.issuer).first() if oidc else None


def _render(visit: Visit, **context: Any) -> HttpResponse:
    defaults: dict[str, Any] = {
        "roles": {role: description for role, description in ROLES.items() if role in visit.actor.roles},
        "owners": chosen_owners(_user(visit)),
        "tokens": tokens_of(_user(visit)),
        "oidc": settings.HEADWATER_OIDC,
        "identity": _identity(visit),
        "has_password": _user(visit).has_usable_password(),
        "passwords": passwords_allowed(),
        "link_form": LinkForm(),
        "password_form": PasswordForm(),
        "token_form": TokenForm(),
    }
    return visit.render("people/account.html", **defaults | context)
