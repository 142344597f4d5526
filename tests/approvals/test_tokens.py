from datetime import timedelta

import pytest
from django.db import IntegrityError
from rest_framework.decorators import api_view
from rest_framework.response import Response
from rest_framework.test import APIRequestFactory

from approvals.access import require
from approvals.authentication import actor_of
from approvals.errors import Forbidden, Invalid, NotSignedIn
from approvals.models import AuditEntry, Token
from approvals.people import revoke_role
from approvals.roles import ANY_ROLE, Role, Scope
from approvals.tokens import authenticate_token, create_personal_token, create_service_token, revoke_token
from tests.approvals.doubles import SYSTEM, last_entry, sql

pytestmark = pytest.mark.django_db


@api_view()
def who_am_i(request):
    actor = actor_of(request)
    return Response([actor.name, actor.channel, sorted(actor.roles)])


def call(header=None, session_of=None):
    request = APIRequestFactory().get("/", headers={"Authorization": header} if header else {})
    request.user = session_of
    return who_am_i(request)


def test_the_secret_is_stored_nowhere(make_token):
    secret = make_token()
    assert secret[9:] not in str([*Token.objects.values(), *AuditEntry.objects.values()])


def test_the_api_knows_sessions_personal_tokens_and_service_tokens(make_user, make_token):
    user = make_user("viewer", name="oncall")
    assert call(session_of=user).data == ["oncall", "api", ["viewer"]]
    assert call(f"bearer  {make_token(user)}").data == ["oncall", "api", ["viewer"]]
    assert call(f"Bearer {make_token()}").data == ["service:pipeline", "api", ["responder"]]
    assert not Token.objects.filter(last_used_at=None).exists()


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer hw_wrong", "Bearer é\0 x", "Basic YTpi"], ids=ascii)
def test_anything_else_is_a_401(header):
    response = call(header)
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_a_bad_token_does_not_fall_back_to_the_session(make_user):
    assert call("Bearer wrong", session_of=make_user("admin")).status_code == 401
    assert last_entry().action == "token.use.refused"


def test_an_expired_token_is_refused_and_audited(make_token, skip_ahead):
    secret = make_token(lifetime=timedelta(days=1))
    skip_ahead(days=1)
    with pytest.raises(NotSignedIn, match="expired"):
        authenticate_token(secret)
    assert (last_entry().action, last_entry().token_id) == ("token.use.refused", Token.objects.get().pk)


def test_a_token_has_only_its_scopes_and_its_users_present_roles(make_user, make_token):
    user = make_user("responder")
    actor = authenticate_token(make_token(user, scopes=["read"]))
    require(actor, ANY_ROLE, "look", "thing", scope=Scope.READ)
    with pytest.raises(Forbidden, match="write scope"):
        require(actor, Role.RESPONDER, "change", "thing")

    revoke_role(SYSTEM, user, Role.RESPONDER)
    with pytest.raises(Forbidden, match="no role"):
        require(actor, ANY_ROLE, "look", "thing", scope=Scope.READ)


def test_nobody_gets_a_stronger_token_than_their_own_session_gives(approver, make_actor, make_token):
    for actor in (make_actor("admin"), authenticate_token(make_token(approver.user))):
        with pytest.raises(Forbidden):
            create_personal_token(actor, approver.user, "mine", scopes=[Scope.APPROVE])
        assert last_entry().action == "token.create.refused"
    with pytest.raises(Forbidden):
        create_service_token(approver, "ci")
    assert create_personal_token(approver, approver.user, "mine", scopes=[Scope.APPROVE])[0].scopes == ["approve"]


@pytest.mark.parametrize(
    "options",
    [
        {"scopes": [Scope.APPROVE]},
        {"roles": [Role.CATALOG_APPROVER]},
        {"roles": [Role.ADMIN]},
        {"scopes": []},
        {"scopes": ["everything"]},
        {"lifetime": timedelta(0)},
        {"lifetime": timedelta.max},
        {"name": " "},
        {"name": "a\nb"},
    ],
    ids=str,
)
def test_a_bad_service_token_is_not_made(options):
    with pytest.raises(Invalid):
        create_service_token(SYSTEM, **{"name": "ci", **options})
    assert not Token.objects.exists()


@pytest.mark.parametrize("change", ["scopes = '{approve}'", "roles = '{catalog-approver}'"])
def test_postgres_keeps_a_service_token_from_approving(make_token, change):
    make_token()
    with pytest.raises(IntegrityError):
        sql(f"UPDATE approvals_token SET {change}")


def test_its_owner_or_an_admin_revokes_a_token(approver, make_actor):
    first, second = (create_personal_token(approver, approver.user, name)[0] for name in "ab")
    with pytest.raises(Forbidden):
        revoke_token(make_actor("responder"), first.pk)
    assert revoke_token(approver, first.pk).state == "revoked"
    assert revoke_token(make_actor("admin"), second.pk).state == "revoked"
