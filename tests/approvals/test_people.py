import io

import pytest
from django.core.management import CommandError, call_command

from approvals import welcome
from approvals.errors import Conflict, Forbidden, Invalid, NotFound, NotSignedIn
from approvals.models import AuditEntry, User, WelcomeLink
from approvals.people import create_user, find_user, grant_role, revoke_role, set_active, set_password
from approvals.roles import Role
from approvals.tokens import authenticate_token
from tests.approvals.doubles import SYSTEM, actions, at_once, last_entry

pytestmark = pytest.mark.django_db

PASSWORD = "a long enough password"


def manage(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue().strip()


def welcome_secret():
    return manage("first_admin").split("/")[-2]


def test_an_admin_grants_and_revokes_and_both_are_audited(make_actor, make_user):
    admin = make_actor("admin")
    user = make_user("viewer")

    grant_role(admin, user, Role.RESPONDER)
    grant_role(admin, user, Role.RESPONDER)
    revoke_role(admin, user, Role.VIEWER)

    assert user.roles == {Role.RESPONDER}
    assert list(
        AuditEntry.objects.filter(actor=admin.name).order_by("id").values_list("action", "before", "after")
    ) == [
        ("role.grant", {"roles": ["viewer"]}, {"roles": ["responder", "viewer"]}),
        ("role.revoke", {"roles": ["responder", "viewer"]}, {"roles": ["responder"]}),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda actor, user: grant_role(actor, user, Role.RESPONDER),
        lambda actor, user: revoke_role(actor, user, Role.VIEWER),
        lambda actor, user: set_active(actor, user, active=False),
        lambda actor, user: create_user(actor, "new", None),
    ],
    ids=["grant", "revoke", "deactivate", "create"],
)
def test_only_an_admin_manages_people(make_actor, make_user, change):
    actor = make_actor(*[role for role in Role if role != Role.ADMIN])
    user = make_user("viewer")
    User.objects.update(is_superuser=True, is_staff=True)
    with pytest.raises(Forbidden, match="admin role"):
        change(actor, user)
    assert last_entry().action.endswith(".refused")
    assert user.roles == {Role.VIEWER}
    assert User.objects.filter(is_active=True).count() == 2


def test_an_admin_cannot_promote_or_lock_out_themselves(make_actor):
    admin = make_actor("admin")
    with pytest.raises(Forbidden, match="themselves"):
        grant_role(admin, admin.user, Role.CATALOG_APPROVER)
    with pytest.raises(Forbidden):
        revoke_role(admin, admin.user, Role.ADMIN)
    with pytest.raises(Forbidden):
        set_active(admin, admin.user, active=False)
    assert admin.refreshed().roles == {Role.ADMIN}
    assert actions(actor=admin.name) == ["role.grant.refused", "role.revoke.refused", "user.deactivate.refused"]


def test_only_its_owner_sets_a_password(make_actor, approver, make_token):
    for actor in (make_actor("admin"), authenticate_token(make_token(approver.user))):
        with pytest.raises(Forbidden):
            set_password(actor, approver.user, PASSWORD)
    set_password(approver, approver.user, PASSWORD)
    assert find_user(approver.name).check_password(PASSWORD)


def test_reactivation_brings_back_roles_but_not_tokens(approver, make_token):
    secret = make_token(approver.user)
    set_active(SYSTEM, approver.user, active=False)
    assert approver.refreshed().roles == set()

    set_active(SYSTEM, approver.user, active=True)

    assert approver.refreshed().roles == {Role.CATALOG_APPROVER}
    with pytest.raises(NotSignedIn, match="revoked"):
        authenticate_token(secret)


@pytest.mark.parametrize("name", ["", "a b", "a\0", "\ud800", "x" * 151, "System", "service:ci"], ids=ascii)
def test_a_bad_name_is_refused(name):
    with pytest.raises(Invalid):
        create_user(SYSTEM, name, None)


def test_a_name_is_taken_in_any_case(make_user):
    make_user(name="Oncall")
    with pytest.raises(Conflict):
        create_user(SYSTEM, "ONCALL", None)


def test_the_welcome_link_makes_one_admin_once(settings):
    link = manage("first_admin")
    secret = link.removeprefix(f"{settings.HEADWATER_URL}/welcome/").removesuffix("/")
    assert secret not in str(list(WelcomeLink.objects.values()) + list(AuditEntry.objects.values()))
    with pytest.raises(Invalid, match="too short"):
        welcome.redeem(secret, "first", "short")

    user = welcome.redeem(secret, "first", PASSWORD)

    assert user.roles == {Role.ADMIN}
    assert user.check_password(PASSWORD)
    set_active(SYSTEM, user, active=False)
    with pytest.raises(NotFound):
        welcome.redeem(secret, "second", PASSWORD)
    assert last_entry().action == "welcome.redeem.refused"


def test_a_welcome_link_ends_when_replaced_or_old(skip_ahead):
    first = welcome_secret()
    second = welcome_secret()
    assert (welcome.is_valid(first), welcome.is_valid(second)) == (False, True)
    skip_ahead(hours=25)
    assert not welcome.is_valid(second)


def test_there_is_a_welcome_link_only_while_no_admin_is_active(make_user):
    secret = welcome_secret()
    admin = make_user("admin")
    assert not welcome.is_valid(secret)
    assert manage("first_admin") == ""
    set_active(SYSTEM, admin, active=False)
    assert welcome.is_valid(welcome_secret())


@pytest.mark.django_db(transaction=True)
def test_two_people_racing_for_one_link_make_one_admin():
    secret = welcome_secret()
    at_once(lambda: welcome.redeem(secret, "one", PASSWORD), lambda: welcome.redeem(secret, "two", PASSWORD))
    assert User.objects.count() == 1


def test_an_operator_manages_people_and_tokens_as_the_system(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\r\n"))
    assert manage("user", "add", "oncall", "--role", "viewer") == "oncall: viewer"
    assert find_user("oncall").check_password(PASSWORD)
    assert manage("role", "grant", "oncall", "ml-approver") == "oncall: ml-approver, viewer"
    assert manage("role", "revoke", "oncall", "viewer") == "oncall: ml-approver"

    secret = manage("token", "create", "laptop", "--user", "oncall", "--scope", "approve", "--no-expiry")
    token = authenticate_token(secret).token
    assert (token.scopes, token.expires_at) == (["approve"], None)
    assert "laptop" in manage("token", "list")
    assert secret not in manage("token", "list")
    assert "revoked" in manage("token", "revoke", str(token.pk))
    manage("user", "deactivate", "oncall")

    assert manage("user", "list") == "oncall: ml-approver (deactivated)"
    assert actions(actor="system", channel="cli") == [
        *["user.create", "role.grant", "role.grant", "role.revoke"],
        *["token.create", "token.revoke", "user.deactivate"],
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("role grant nobody viewer", "no user named 'nobody'"),
        ("token revoke 99999999999999999999", "no token"),
        ("token create ci --scope approve", "never approves"),
        ("token create ci --days 99999999999", "--days"),
    ],
)
def test_an_operators_mistake_is_one_line_and_exit_2(arguments, complaint):
    with pytest.raises(CommandError, match=complaint) as error:
        manage(*arguments.split())
    assert error.value.returncode == 2
