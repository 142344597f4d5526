import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import AnonymousUser
from django.contrib.sessions.backends.db import SessionStore
from django.test import RequestFactory

from approvals.authentication import actor_of
from approvals.errors import Refusal
from approvals.login import client_address, sign_in, sign_out
from approvals.models import AuditEntry
from approvals.people import set_active
from tests.approvals.doubles import SYSTEM, actions, last_entry

PASSWORD = "a long enough password"


@pytest.fixture(autouse=True)
def user(make_user):
    return make_user("viewer", name="oncall", password=PASSWORD)


def visit(address="192.0.2.1", data=None, **headers):
    request = RequestFactory().post("/login/", data, REMOTE_ADDR=address, headers=headers)
    request.session, request.user = SessionStore(), AnonymousUser()
    return request


def status(name, password, **origin):
    try:
        sign_in(visit(**origin), name, password)
    except Refusal as refusal:
        return refusal.status
    return 200


def test_signing_in_and_out_is_audited(user):
    request = visit()
    assert sign_in(request, " ONCALL ", PASSWORD) == user
    assert actor_of(request).roles == {"viewer"}
    assert last_entry().after == {"address": "192.0.2.1"}
    sign_out(request)
    assert not actor_of(request).signed_in
    assert actions(actor="oncall") == ["login", "logout"]


def test_ten_failures_lock_that_user_at_that_address_until_the_pause_is_over(make_user, skip_ahead):
    make_user("viewer", name="colleague", password=PASSWORD)
    assert [status(name, "wrong") for name in ["oncall", "OnCall"] * 5] == [401] * 9 + [429]

    assert status("oncall", PASSWORD) == 429
    assert actions(topic="user:oncall")[2:] == ["login.failed"] * 9 + ["login.locked_out"] * 2
    assert (status("colleague", PASSWORD), status("oncall", PASSWORD, address="192.0.2.2")) == (200, 200)

    skip_ahead(minutes=10)
    assert status("oncall", "wrong") == 429
    skip_ahead(minutes=6)
    assert status("oncall", PASSWORD) == 200


def test_success_starts_the_count_again(settings):
    settings.AXES_FAILURE_LIMIT = 2
    assert [status("oncall", password) for password in ("wrong", PASSWORD, "wrong")] == [401, 200, 401]


def test_changing_headers_does_not_escape_the_lockout(settings):
    settings.AXES_FAILURE_LIMIT = 2
    results = [status("oncall", "wrong", user_agent=str(n), x_forwarded_for=f"192.0.2.{n}") for n in (7, 8)]
    assert results == [401, 429]


@pytest.mark.parametrize("text", ["", "nobody", "a\0b", "\ud800", "x" * 5000], ids=lambda text: ascii(text[:8]))
def test_odd_names_and_passwords_are_just_wrong(text):
    assert (status(text, PASSWORD), status("oncall", text)) == (401, 401)


def test_a_failed_password_is_stored_nowhere():
    status("oncall", "my other password", data={"username": "oncall", "password": "my other password"})
    assert "my other" not in str([AccessAttempt.objects.values().get(), *AuditEntry.objects.values()])


def test_a_deactivated_user_loses_their_session_and_cannot_sign_in(user, client):
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    assert actor_of(client.get("/healthz").wsgi_request).signed_in
    set_active(SYSTEM, user, active=False)
    assert not actor_of(client.get("/healthz").wsgi_request).signed_in
    assert status("oncall", PASSWORD) == 401


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.9", "192.0.2.1"),
        (1, "192.0.2.8, 192.0.2.9", "192.0.2.9"),
        (2, "192.0.2.7, 192.0.2.8, 192.0.2.9", "192.0.2.8"),
        (1, "nonsense", "192.0.2.1"),
    ],
)
def test_only_our_own_proxies_are_believed(settings, proxies, forwarded, address):
    settings.HEADWATER_PROXIES = proxies
    assert client_address(visit(x_forwarded_for=forwarded)) == address
