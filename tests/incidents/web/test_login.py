from urllib.parse import urlsplit

import pytest

from approvals import welcome
from approvals.models import AuditEntry, User
from tests.incidents.web.browser import Browser

PASSWORD = "a long enough passphrase"


@pytest.fixture
def viewer(make_user):
    return make_user("viewer", name="reader", password=PASSWORD)


def test_signing_in_leads_back_to_the_page_asked_for_and_signing_out_ends_the_session(viewer):
    browser = Browser()
    assert browser.sign_in("Reader", PASSWORD, "/incidents/?state=all&q=a%2Cb").url == "/incidents/?state=all&q=a%2Cb"
    assert browser.open("/logout/").url == "/"
    assert "You are signed out" in browser.press("Sign out").text
    assert browser.open("/approvals/").url == "/login/?next=%2Fapprovals%2F"
    assert [entry.action for entry in AuditEntry.objects.filter(actor="reader").order_by("id")] == ["login", "logout"]


@pytest.mark.parametrize(
    "wanted", ["https://other.example/", "//other.example", "/\\other.example", "javascript:x", "x"]
)
def test_next_never_leaves_the_site(viewer, wanted):
    assert Browser().post("/login/", username="reader", password=PASSWORD, next=wanted).url == "/"


def test_a_wrong_password_keeps_the_name_and_repeats_end_in_a_pause(viewer, settings):
    settings.AXES_FAILURE_LIMIT = 3
    browser = Browser()
    page = browser.sign_in("reader", "not the passphrase")
    assert (page.status, page.one(role="alert").text) == (401, "The name or the password is wrong.")
    assert page.one(name="username")["value"] == "reader"
    assert not page.one(name="password").has("value")
    for _ in range(2):
        browser.sign_in("reader", "wrong")
    page = browser.sign_in("reader", PASSWORD)
    assert page.status == 429
    assert "Try again in 15 minutes" in page.text


def test_the_first_admin_lands_on_the_people_page_and_the_link_works_once(db):
    link = urlsplit(welcome.create_link()).path
    browser = Browser()
    browser.open(link)
    page = browser.press("Create the admin", username="root", password="short", again="short")
    assert page.status == 400
    assert "too short" in page.text
    page = browser.press("Create the admin", username="root", password=PASSWORD, again="another")
    assert page.status == 400
    assert "differ" in page.text
    page = browser.press("Create the admin", username="root", password=PASSWORD, again=PASSWORD)
    assert page.url == "/people/"
    assert "Nobody grants a role to themselves" in page.text

    late = Browser()
    assert late.open(link).status == 404
    assert "headwater manage first_admin" in late.page.text
    assert late.post(link, username="second", password=PASSWORD, again=PASSWORD).status_code == 404
    assert [user.username for user in User.objects.all()] == ["root"]
    assert AuditEntry.objects.latest("id").action == "welcome.redeem.refused"
