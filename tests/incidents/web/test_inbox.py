import pytest
from django.utils import timezone

from approvals import audit
from approvals.models import Work
from evaluation.estate.records import Estate, dataset_urn
from incidents.alerts.services.inbox import dismiss_alert
from incidents.alerts.services.outages import begin_outage
from incidents.alerts.services.receiving import receive_alerts
from incidents.alerts.source import Incoming
from incidents.alerts.views import inbox
from incidents.models import Alert, Assignment, Delivery, Incident, Outage
from tests.fixtures.desk import now
from tests.incidents.web.browser import Browser
from tests.incidents.web.builders import SYSTEM, failed_delivery, unplaced_alert

ORDERS = dataset_urn("shop.orders")
PAYMENTS = dataset_urn("shop.payments")


@pytest.fixture
def responder(desk, browser):
    estate = Estate(now())
    for platform in ("postgres", "snowflake"):
        estate.table("shop.orders", platform=platform)
    estate.table("shop.payments")
    desk.catalog.load_records(estate.records)
    return browser("responder")


def send(desk, count=1, **facts):
    receive_alerts(SYSTEM, "pagerduty", [Incoming(**facts)] * count)
    desk.work()


def badge(page):
    return page.one(id="sections").one(href="/inbox/").text


def test_alerts_about_one_thing_are_one_row_and_one_click_assigns_them_until_it_is_forgotten(desk, responder):
    send(desk, 3, asset="shop.orders", title="Rows are missing", message="0 rows today")
    page = responder.open("/inbox/")
    row = page.one("article")
    assert badge(page) == "Inbox1 waiting for you"
    for said in ("3 alerts", "PagerDuty", "Rows are missing", "0 rows today", "names 2 assets"):
        assert said in row.text
    assert not row.one(css="assigning").all("button")[0].has("name"), "Enter would choose a candidate"

    page = responder.press(row.one(name="choice", value=ORDERS), column="total")
    assert "3 alerts wait to be traced" in page.text
    assert page.refreshes
    assert badge(page) == "Inbox"
    desk.work()
    incident = Incident.objects.get()
    assert (incident.asset, incident.column, incident.alerts.count()) == (ORDERS, "total", 3)
    page = responder.open("/inbox/")
    assert "Nothing needs sorting" in page.text
    assert "shop.orders" in page.one(id="assignments").text
    assert not page.refreshes
    assert not responder.press("Forget").all("table")
    assert not Assignment.objects.exists()


def test_a_wrong_name_keeps_what_was_typed_and_offers_what_it_may_mean(desk, responder):
    send(desk, title="Nightly load is late")
    responder.open("/inbox/")
    for typed, said in [
        ("", "required"),
        ("a\0b", "Null"),
        ("urn:li:dataset:(", "well-formed"),
        ("shop.paymnts", "has no asset"),
    ]:
        page = responder.press("Assign", asset=typed, column="amount")
        assert page.status == 400
        assert said in page.one(role="alert").text
        assert (page.one(name="asset").attributes.get("value", ""), page.one(name="column")["value"]) == (
            typed,
            "amount",
        )
        assert not Assignment.objects.exists()
    responder.press(page.one(name="choice", value=PAYMENTS))
    assert Assignment.objects.values_list("urn", "column").get() == (PAYMENTS, "amount")


def test_an_incident_that_failed_on_an_unknown_name_leads_to_its_alert(desk, responder):
    url = f"/incidents/{desk.service.post('alerts/', asset='billing').json()['incident']}/"
    desk.work()
    waiting = responder.follow(responder.open(url).one(id="standing").one("a")).url
    responder.press("Assign", asset="shop.payments")
    desk.work()
    page = responder.follow(responder.open(waiting).one(id="standing").one("a"))
    assert page.url == url
    assert page.one("h1").text == "shop.payments"


def test_dismissing_takes_the_whole_row_and_whoever_comes_second_is_told(responder):
    first = unplaced_alert()
    _ = unplaced_alert()
    other = unplaced_alert("elsewhere")
    responder.open("/inbox/")
    assert len(responder.press("Dismiss all 2").all("article")) == 1
    assert "dismissed it" in responder.open(f"/inbox/{first.pk}/").text
    responder.open("/inbox/")
    dismiss_alert(SYSTEM, other.pk)
    page = responder.press("Assign", asset="shop.payments")
    assert page.status == 409
    assert "shop.payments" in page.one(role="alert").text
    assert not Assignment.objects.exists()
    assert set(Alert.objects.values_list("state", flat=True)) == {"ignored"}


def test_a_failed_delivery_is_retried_or_discarded(browser):
    responder = browser("responder")
    retried = failed_delivery()
    page = responder.open("/inbox/")
    assert "It is not JSON." in page.text
    assert badge(page) == "Inbox1 waiting for you"
    assert "1 delivery waits to be read" in responder.press("Retry").text
    assert Work.objects.filter(key=str(retried.pk), task=retried.task).exists()
    discarded = failed_delivery()
    responder.open("/inbox/")
    assert "Nothing needs sorting" in responder.press("Discard the delivery").text
    assert bytes(Delivery.objects.get(pk=discarded.pk).body) == b""


def test_a_repeat_moves_no_row_and_a_viewer_is_offered_nothing(browser, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 2)
    for name in "abca":
        unplaced_alert(name)
    failed_delivery()
    viewer = browser("viewer")
    first = viewer.open("/inbox/")
    pages = [first, viewer.follow(first.one(rel="next"))]
    assert [[row.one("h2").one("a").text for row in page.all("article")] for page in pages] == [["c", "b"], ["a"]]
    assert not first.one("main").all("form")
    assert badge(first) == "Inbox4 waiting"


def test_every_page_says_so_while_datahub_is_down(browser):
    viewer = browser("viewer")
    with audit.atomic():
        begin_outage("Connection refused.")
    for url in ("/", "/inbox/", "/account/"):
        assert "Connection refused." in viewer.open(url).one(id="outage").text
    assert "Connection refused." not in browser().open("/").text + Browser().open("/login/").text
    Outage.objects.update(ended_at=timezone.now())
    assert not viewer.open("/").one(id="outage").text
