import pytest

from evaluation.estate.records import dataset_urn
from incidents.core.services import handling
from incidents.core.services.incidents import resolve
from incidents.core.views import timeline
from incidents.models import Alert, Incident
from tests.incidents.web.builders import SYSTEM, new_alerts, new_incident
from tests.incidents.web.test_incident import events
from tests.incidents.web.test_incident_list import titles


@pytest.fixture
def responder(browser):
    return browser("responder")


def caused(title, cause):
    incident = new_incident(title, title=title)
    Incident.objects.filter(pk=incident.pk).update(causes=[dataset_urn(cause)])
    return incident


def test_a_merge_is_suggested_then_confirmed_and_the_merged_incident_only_points_onward(responder):
    kin = caused("Kin", "raw")
    twin = new_incident("Own", title="Twin")
    _ = caused("Stranger", "other")
    own = caused("Own", "raw")
    new_alerts(own, 2)
    url = f"/incidents/{own.pk}/"
    page = responder.follow(responder.open(url).one(id="merging").one("a"))
    rows = page.one(id="suggested").all("li")
    assert [[chip.text for chip in row.all(css="chip")] for row in rows] == [["Same cause"], ["Same asset"], []]
    assert f"#{twin.pk} Twin" in rows[1].text
    responder.follow(rows[0].one(css="button"))
    assert Incident.objects.get(pk=own.pk).is_active

    page = responder.press(f"Merge into #{kin.pk}", reason="One load.")
    assert page.url == f"/incidents/{kin.pk}/"
    assert "2 alerts" in page.one(id="alerts").text
    assert events(page)[1:] == ["2 alerts received", f"Incident #{own.pk} merged into this one, with 2 alerts"]
    merged = responder.open(url)
    assert merged.one(id="standing").one("a")["href"] == page.url
    assert not merged.one("main").all("form")
    assert not merged.one("main").all(css="button")
    assert "Own" not in titles(responder.open("/", state="all"))
    assert titles(responder.open("/", state="merged")) == ["Own"]
    assert "1 that was merged" in responder.open("/", q=f"#{own.pk}").text


def test_a_merge_that_cannot_be_says_why_before_and_after_the_confirmation(responder):
    own = new_incident()
    over = new_incident()
    url = f"/incidents/{own.pk}/merge/"
    for into, status, said in [(own.pk, 400, "itself"), (10**17, 404, "no incident"), ("9" * 30, 400, "number")]:
        page = responder.open(url, into=into)
        assert page.status == status
        assert said in page.one(role="alert").text
        assert page.one(name="into")["value"] == str(into)
    responder.open(url, into=f"#{over.pk}")
    resolve(SYSTEM, over.pk)
    page = responder.press(f"Merge into #{over.pk}", reason="A long story.")
    assert page.status == 409
    assert "A long story." in page.one(role="alert").text
    assert "Reopen it first" in responder.open(url, into=over.pk).text
    assert Incident.objects.get(pk=own.pk).is_active


def test_chosen_assets_or_alerts_are_split_off(responder):
    own = new_incident()
    alerts = new_alerts(own, 6, assets=3)
    # The same asset, as another tool names it.
    Alert.objects.filter(pk=alerts[0].pk).update(about="other", source="dbt")
    listing = responder.follow(responder.open(f"/incidents/{own.pk}/").one(id="alerts").one(css="button"))
    assert "API, dbt" in listing.all(css="alert-row")[0].text
    page = responder.press("Split them off", reason="Kept")
    assert page.status == 400
    assert page.one(name="reason")["value"] == "Kept"
    assert Incident.objects.count() == 1

    page = responder.press("Split them off", asset=page.all(name="asset")[0]["value"])
    assert page.one("h1").text == "Late"
    assert events(page)[-1] == f"Split off from incident #{own.pk}, with 2 alerts"
    assert set(Incident.objects.latest("pk").alerts.all()) == {alerts[0], alerts[3]}

    assert not responder.open(listing.url, q="table%2").all(css="alert-row")
    page = responder.follow(responder.open(listing.url, q="TABLE_2").one(css="alert-row").one("a"))
    assert len(page.all(name="alert")) == 2
    responder.press("Split them off", alert=alerts[2].pk)
    assert set(own.alerts.all()) == {alerts[1], alerts[4]}
    assert responder.post(f"/incidents/{own.pk}/split/", alert=alerts[0].pk).status_code == 404
    assert responder.post(f"/incidents/{own.pk}/split/", asset="x").status_code == 400


def test_a_storm_drowns_neither_the_page_nor_its_timeline(responder):
    own = new_incident()
    new_alerts(own, 1200, assets=120)
    handling.comment(SYSTEM, own.pk, "On it.")
    new_alerts(own, 1)
    page = responder.open(f"/incidents/{own.pk}/")
    assert events(page) == ["Incident opened", "1,200 alerts received", "Comment", "Alert received"]
    card = page.one(id="alerts")
    assert card.one("h2").text == "1,201 alerts on 120 assets"
    assert len(page.response.content) < 50_000
    assert [count.text for count in card.all(css="number")] == ["11 alerts", *["10 alerts"] * 9]
    assert len(responder.follow(card.one("footer").one("a")).all(css="alert-row")) == 50


def test_each_alert_is_counted_on_exactly_one_page_of_the_timeline(responder, monkeypatch):
    monkeypatch.setattr(timeline, "PAGE_SIZE", 2)
    own = new_incident()
    wanted = ["Incident opened"]
    for count in range(2, 6):
        new_alerts(own, count)
        handling.comment(SYSTEM, own.pk, "Still.")
        wanted += [f"{count} alerts received", "Comment"]
    new_alerts(own, 3, status="resolved")
    pages = [events(responder.open(f"/incidents/{own.pk}/"))]
    while links := responder.page.all(rel="next"):
        pages.insert(0, events(responder.follow(links[0])))
    assert [event for page in pages for event in page] == [*wanted, "3 alerts resolved by their senders"]
    assert [events(responder.follow(responder.page.one(rel="prev"))) for _ in range(2)] == pages[1:]
