"""The protocol: what gets a session, and what does not."""

import base64
import json
import subprocess
import sys
from datetime import timedelta

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from approvals import welcome
from approvals.errors import Invalid
from approvals.models import AuditEntry, User
from approvals.oidc import flow
from headwater.cli.admin.sso_checkups import examine
from tests.fixtures.desk import NOBODY_HOME
from tests.incidents.web.browser import Browser

ON_CALL = {"preferred_username": "pager", "email": "pager@example.com", "groups": ["on-call", "choir"]}


def assert_refused(browser, status, words):
    assert (browser.page.status, words in browser.page.text) == (status, True), browser.page.text
    assert not User.objects.exists()
    assert browser.open("/").url.startswith("/login/")
    entry = AuditEntry.objects.latest("id")
    assert entry.action == "login.failed"
    assert words in entry.after["reason"]


def test_a_first_sign_in_makes_an_account_and_leads_to_the_page_asked_for(provider):
    browser = provider.sign_in(url="/incidents/?state=all&q=a%2Cb", **ON_CALL)
    assert (browser.page.status, browser.page.url) == (200, "/incidents/?state=all&q=a%2Cb")
    user = User.objects.get()
    assert (user.username, user.email, user.roles) == ("pager", "pager@example.com", {"responder"})
    assert (user.identity.issuer, user.identity.subject, user.has_usable_password()) == (provider.url, "s-1", False)
    logged = list(AuditEntry.objects.order_by("id").values_list("action", flat=True))
    assert logged == ["user.create", "user.link", "role.grant", "login"]


def test_next_never_leaves_the_site(provider):
    browser = Browser()
    back = provider.authorize(browser.client.get("/login/sso/?next=//other.example").url, "s-1", **ON_CALL)
    assert browser.client.get(back).url == "/"


def test_a_wrong_state_another_browser_a_late_return_and_a_replay_are_refused(provider, monkeypatch):
    browser = Browser()
    other = Browser()
    back = provider.authorize(provider.begin(browser), "s-1", **ON_CALL)
    provider.begin(other)
    with monkeypatch.context() as patch:
        patch.setattr(flow, "ATTEMPT_LIFETIME", timedelta(0))
        late = provider.authorize(provider.begin(browser), "s-1", **ON_CALL)
    for who, url in ((browser, back.replace("state=", "state=x")), (other, back), (browser, late)):
        who.open(url)
        assert_refused(who, 400, "did not begin in this browser")
    assert browser.open(back).url == "/"
    assert browser.open(back).status == 400


def unsigned(header, claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "none"}, claims))
    return ".".join(part.rstrip("=") for part in (*parts, ""))


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"aud": "another-client"}, "aud"),
        ({"iss": "https://other.example"}, "iss"),
        ({"exp": 1_000_000_000}, "expired"),
        ({"exp": None}, "exp"),
    ],
)
def test_an_id_token_with_a_bad_claim_is_refused(provider, claims, words):
    provider.claims = claims
    browser = provider.sign_in(**ON_CALL)
    assert words in browser.page.one(role="alert").text.partition(")")[0]
    assert_refused(browser, 403, "ID token was refused")


@pytest.mark.parametrize(
    ("sign", "words"),
    [
        (lambda header, claims: jwt.encode(header, claims, RSAKey.generate_key(2048)), "bad_signature"),
        (lambda header, claims: jwt.encode({**header, "alg": "HS256"}, claims, OctKey.generate_key()), "algorithm"),
        (unsigned, "algorithm"),
        (lambda header, claims: "rubbish", "ID token was refused"),
    ],
)
def test_an_id_token_that_the_provider_did_not_sign_is_refused(provider, sign, words):
    provider.sign = sign
    provider.metadata = {"id_token_signing_alg_values_supported": ["RS256", "HS256", "none"]}
    assert_refused(provider.sign_in(**ON_CALL), 403, words)


def test_a_code_is_useless_without_its_verifier(provider):
    browser = Browser()
    back = provider.authorize(provider.begin(browser), "s-1", **ON_CALL)
    provider.challenges.clear()
    browser.open(back)
    assert_refused(browser, 403, "PKCE failed")


def test_groups_come_from_the_user_info_when_the_id_token_has_none(provider, configure):
    configure(GROUPS_CLAIM="realm_access.roles")
    provider.claims = {"realm_access": None}
    provider.sign_in(email="pager@example.com", realm_access={"roles": ["platform"]})
    assert User.objects.get(username="pager@example.com").roles == {"admin"}


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"groups": ["choir"]}, "None of your groups"),
        ({"groups": ["5f0c1d2e-3a4b-4c5d-8e6f-708192a3b4c5"]}, "sent group ids"),
        ({}, "HEADWATER_OIDC_GROUPS_CLAIM"),
        ({"groups": 7}, "not a list"),
        ({"_claim_names": {"groups": "src1"}}, "too many groups"),
    ],
)
def test_a_stranger_gets_no_account(provider, claims, words):
    assert_refused(provider.sign_in(**claims), 403, words)


def test_a_wrong_secret_and_the_providers_own_refusal_say_what_to_do(provider, configure):
    browser = Browser()
    state = provider.begin(browser).partition("state=")[2].partition("&")[0]
    browser.open("/login/sso/callback/", state=state, error="access_denied", error_description="<b>No\0</b>")
    assert not browser.page.all("b")
    assert_refused(browser, 403, "assigned to Headwater")
    configure(CLIENT_SECRET="not the secret")
    assert_refused(provider.sign_in(**ON_CALL), 403, "HEADWATER_OIDC_CLIENT_SECRET")
    assert "not the secret" not in str(list(AuditEntry.objects.values()))


def test_the_page_and_doctor_name_what_is_wrong_with_the_provider(provider, configure):
    assert [checkup.status for checkup in examine()] == ["ok", "note"]
    for issuer, metadata, words in (
        (f"{provider.url}/", {}, "must match exactly"),
        (f"{provider.url}/realm", {}, "HTTP 404"),
        (NOBODY_HOME.url, {}, "does not answer"),
        (provider.url, {"token_endpoint": "http://login.example/token"}, "no https address for token_endpoint"),
    ):
        configure(ISSUER=issuer)
        provider.metadata = metadata
        page = Browser().open("/login/sso/")
        [checkup] = examine()
        assert (page.status, checkup.status) == (503, "down")
        assert words in page.text
        assert words in checkup.detail


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ISSUER", "http://login.example"),
        ("ISSUER", "https://login.example/.well-known/openid-configuration"),
        ("CLIENT_ID", ""),
        ("ROLES", "on-call=responder"),
        ("ROLES", '{"on-call": ["owner"]}'),
        ("ONLY", "perhaps"),
    ],
)
def test_a_bad_setting_is_named(provider, configure, name, value):
    with pytest.raises(Invalid, match=f"HEADWATER_OIDC_{name}"):
        configure(**{name: value})


def test_password_login_can_be_turned_off(provider, configure, make_user):
    make_user("viewer", name="reader", password="a long enough passphrase")
    configure(ONLY="true")
    browser = Browser()
    assert not browser.open("/login/").all(type="password")
    assert welcome.create_link() is None
    assert browser.post("/login/", username="reader", password="a long enough passphrase").status_code == 403
    assert browser.open("/").url.startswith("/login/")
    admin = provider.sign_in(groups=["platform"])
    assert not admin.open("/people/").buttons("Invite the person")
    assert admin.post("/people/invite/", **{"invitation-username": "newcomer"}).status_code == 409


def test_without_a_provider_there_is_no_button_and_no_route(db):
    assert "Sign in with" not in Browser().open("/login/").text
    assert not list(examine())
    assert Browser().open("/login/sso/").status == Browser().open("/login/sso/callback/").status == 404


def test_the_web_process_starts_without_authlib(service_environment):
    script = "import sys, headwater.wsgi, headwater.urls; print('authlib' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], env=service_environment, capture_output=True, text=True)
    assert done.stdout.strip() == "False", done.stderr
