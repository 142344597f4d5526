from urllib.parse import urlsplit

import pytest
from django.utils import timezone

from approvals.models import AuditEntry, Invitation, User
from approvals.people import revoke_role
from approvals.roles import Role
from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.people import OPERATOR
from tests.incidents.web.browser import Browser

PASSWORD = "a long enough passphrase"


@pytest.fixture
def admin(make_user):
    return Browser(make_user("admin", name="root"))


def link_on(page):
    return urlsplit(page.one(css="secret").one("pre").text).path


def invite(admin, username="newcomer", email="new@example.com"):
    admin.open("/people/")
    typed = {"username": username, "email": email, "roles": ["responder", "auditor"]}
    return admin.press("Invite the person", **{f"invitation-{name}": value for name, value in typed.items()})


def assert_unusable(link):
    assert Browser().open(link).status == Browser().post(link, password=PASSWORD, again=PASSWORD).status_code == 404
    assert AuditEntry.objects.latest("id").action == "invitation.accept.refused"


def test_an_invited_person_chooses_a_password_once(admin, mailoutbox):
    link = link_on(invite(admin))
    person = Browser()
    stored = [*AuditEntry.objects.values(), *Invitation.objects.values(), admin.open("/people/").text]
    assert link.split("/")[2] not in str(stored)
    assert not mailoutbox
    assert User.objects.count() == 1
    person.open(link)
    assert "too short" in person.press("Create my account", password="short", again="short").text
    assert person.press("Create my account", password=PASSWORD, again=PASSWORD).url == "/"
    user = User.objects.get(username="newcomer")
    assert (user.email, user.roles) == ("new@example.com", {"responder", "auditor"})
    assert Browser().sign_in("newcomer", PASSWORD).url == "/"
    logged = set(AuditEntry.objects.filter(topic=user.key).values_list("actor", "action"))
    assert {("root", "invitation.create"), ("root", "role.grant"), ("newcomer", "invitation.accept")} <= logged
    assert_unusable(link)


def test_inviting_again_replaces_an_expired_link_and_revoking_ends_it(admin):
    first = link_on(invite(admin))
    Invitation.objects.update(expires_at=timezone.now())
    assert_unusable(first)
    assert "Lapsed" in admin.open("/people/").one(id="invitations").text
    second = link_on(admin.press("Invite again: newcomer"))
    assert_unusable(first)
    assert Browser().open(second).status == 200
    assert "is revoked" in admin.press("Revoke the invitation of newcomer").text
    assert_unusable(second)
    assert User.objects.count() == 1
    assert AuditEntry.objects.filter(action__in=["invitation.renew", "invitation.revoke"], actor="root").count() == 2


def test_a_link_ends_with_its_admins_role(admin):
    link = link_on(invite(admin))
    revoke_role(OPERATOR, admin.user, Role.ADMIN)
    assert_unusable(link)


def test_a_name_that_is_taken_invited_reserved_or_malformed_is_refused(admin, make_user):
    link = link_on(invite(admin))
    assert [invite(admin, name).status for name in ("ROOT", "Newcomer", "system", "two words")] == [409, 409, 400, 400]
    assert Invitation.objects.count() == 1
    meanwhile = make_user(name="newcomer")
    assert Browser().post(link, password=PASSWORD, again=PASSWORD).status_code == 409
    assert not meanwhile.roles
    assert not User.objects.get(pk=meanwhile.pk).has_usable_password()


def test_only_an_admin_invites_renews_and_revokes(admin, make_user):
    invite(admin)
    before = list(Invitation.objects.values())
    other = Browser(make_user(*set(Role) - {Role.ADMIN}))
    assert other.post("/people/invite/", **{"invitation-username": "friend"}).status_code == 403
    for verb in ("renew", "revoke"):
        assert other.post(f"/people/invitations/{before[0]['id']}/{verb}/").status_code == 403
        assert admin.post(f"/people/invitations/0/{verb}/").status_code == 404
    assert list(Invitation.objects.values()) == before


def test_the_link_is_mailed_and_a_failure_to_mail_it_loses_nothing(admin, settings, mailoutbox):
    settings.HEADWATER_EMAIL = True
    link = link_on(invite(admin))
    [message] = mailoutbox
    assert message.to == ["new@example.com"]
    assert f"{settings.HEADWATER_URL}{link}" in message.body
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST = "127.0.0.1"
    settings.EMAIL_PORT = NOBODY_HOME.number
    page = admin.press("Invite again: newcomer")
    assert "could not be mailed" in page.text
    assert Browser().open(link_on(page)).status == 200
    assert AuditEntry.objects.latest("id").action == "invitation.mail_failed"
