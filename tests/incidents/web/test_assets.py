"""Asset search and the asset page, with DataHub up and down."""

import pytest

from evaluation.estate.records import Estate, dataset_urn
from incidents.models import Incident
from lineage.core.times import HOUR
from tests.fixtures.desk import NOBODY_HOME, now
from tests.incidents.web.browser import Browser

RAW = dataset_urn("shop.raw.orders")
MART = dataset_urn("shop.marts.sales")
TWIN = dataset_urn("shop.marts.sales", "dbt")
BOARD = "urn:li:dashboard:(looker,dashboards.42)"
CHANGED = {key: {"time": 0, "actor": "urn:li:corpuser:ada"} for key in ("created", "lastModified")}


@pytest.fixture
def shop(desk):
    estate = Estate(now())
    estate.table("shop.raw.orders")
    estate.table("shop.marts.sales", [RAW])
    estate.table("shop.marts.sales", platform="dbt")
    estate.add(MART, "siblings", {"siblings": [TWIN], "primary": False})
    estate.add(TWIN, "siblings", {"siblings": [MART], "primary": True})
    estate.run(estate.job("nightly", "load", outputs=[RAW]), now() - HOUR, "FAILURE")
    estate.add(BOARD, "dashboardInfo", {"title": "Takings (Europe)", "description": "", "lastModified": CHANGED})
    desk.catalog.load_records(estate.records)


def suggested(person, text):
    return [option["data-urn"] for option in person.open("/assets/suggestions/", q=text).all(role="option")]


def test_a_search_offers_siblings_once_and_only_a_responder_a_diagnosis(shop, browser):
    viewer = browser("viewer")
    responder = browser("responder")
    assert suggested(viewer, "sal") == suggested(viewer, TWIN) == [MART]
    assert suggested(viewer, "kings (eu") == [BOARD]
    assert suggested(viewer, '<b>(*"') == []
    assert "No asset matches" in viewer.page.text
    assert suggested(viewer, "urn:li:nonsense") == []
    assert "not a well-formed URN" in viewer.page.text
    assert not viewer.open("/assets/", q="sales").buttons("Diagnose")
    assert viewer.open("/assets/", urn="nothing_like_it").status == 404

    responder.open("/assets/", q="sales")
    assert responder.press("Diagnose").url == f"/incidents/{Incident.objects.get(asset=MART).pk}/"


def test_the_page_gathers_an_assets_records_by_any_name_even_while_datahub_is_down(shop, desk, browser, monkeypatch):
    monkeypatch.setenv("DATAHUB_FRONTEND_URL", "https://hub.example")
    desk.act(desk.diagnosed(RAW), "recall")
    me = browser("responder")
    me.open("/assets/", urn=MART)
    me.press("Grade")
    desk.work()
    for down in (False, True):
        if down:
            monkeypatch.setenv("DATAHUB_GMS_URL", NOBODY_HOME.url)
        for name in (MART, TWIN, "marts.sales"):
            page = me.open("/assets/", urn=name)
            assert page.one("h1").one(css="asset")["title"] == MART
            assert "In the blast radius" in page.one(id="incidents").text
            assert "It is held" in page.one(id="standing").text
            assert "of 100" in page.one(id="trust").text
            assert page.one("a", rel="noreferrer")["href"].startswith("https://hub.example/dataset/")
            assert ("only Headwater's own records" in page.text) == down
    assert me.open("/assets/", urn=RAW).one(id="incidents").one(css="chip").text == "Cause"
    assert suggested(me, "sal") == [MART]
    assert "DataHub could not be searched" in me.page.text
    assert me.open("/assets/", urn="nothing_like_it").status == 503


def test_htmx_hears_that_the_session_ended_and_is_not_sent_the_login_page(db):
    response = Browser().client.get("/assets/suggestions/?q=sales", headers={"HX-Request": "true"})
    assert response.status_code == 401
    assert b"Your session has ended" in response.content
