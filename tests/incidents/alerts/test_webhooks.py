"""An alert source that only declares how to parse a body gets an address, a worker and the inbox."""

import msgspec
import pytest
from django.urls import include, path

from incidents.alerts.hooks import route
from incidents.alerts.source import AlertSource, Incoming
from incidents.models import Alert, Delivery
from tests.fixtures.desk import Api


def parse(body):
    tables = msgspec.json.decode(body, type=list[str])
    return [Incoming(asset=table, title="Late") for table in tables]


MONITOR = AlertSource(name="monitor", label="Monitor", parse=parse)
urlpatterns = [path("hooks/", include([route(MONITOR)])), path("", include("headwater.urls"))]


@pytest.fixture(autouse=True)
def registered(settings, monkeypatch):
    settings.ROOT_URLCONF = __name__
    monkeypatch.setattr("incidents.alerts.intake.webhooks.ALERT_SOURCES", [MONITOR])


def post(api, body):
    return api.client.post("/hooks/monitor/", body, content_type="application/json")


def test_a_posted_alert_opens_an_incident_and_a_repeat_adds_nothing(desk):
    asset = desk.load_demo()["failed-job"].asset
    assert post(desk.service, [asset]).status_code == 202
    desk.work()
    assert post(desk.service, [asset]).json()["result"] == {"alerts": 1}
    desk.work()
    alert = Alert.objects.get()
    assert alert.source == "monitor"
    assert alert.incident.state == "diagnosed"


def test_a_body_that_cannot_be_parsed_is_kept_with_the_reason(desk):
    assert post(desk.service, {"not": "a list"}).status_code == 202
    desk.work()
    delivery = Delivery.objects.get()
    assert delivery.state == "failed"
    assert "Expected `array`" in delivery.error
    assert not Alert.objects.exists()


def test_only_a_responder_may_post(desk):
    assert post(Api(), ["orders"]).status_code == 401
    assert post(desk.auditor, ["orders"]).status_code == 403
    assert not Delivery.objects.exists()
