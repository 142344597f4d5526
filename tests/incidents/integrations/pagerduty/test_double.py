"""The double, as PagerDuty's own client sees it; and the doctor."""

import pytest
from pagerduty import EventsApiV2Client, HttpError, RestApiV2Client

from incidents.integrations.pagerduty.messages.checkups import examine
from incidents.policy.pagerduty import PagerDutyPolicy
from incidents.policy.routing import Destination, RoutingPolicy
from tests.evaluation.doubles.pagerduty import ACCOUNT_USER


def on_loopback(client_class, url, *arguments):
    """The client takes only https addresses."""
    return type("Client", (client_class,), {"url": url})(*arguments, base_url=url)


def test_pagerdutys_own_client_agrees_with_the_double(pagerduty):
    with (
        on_loopback(EventsApiV2Client, pagerduty.url, pagerduty.routing_key) as events,
        on_loopback(RestApiV2Client, pagerduty.url, pagerduty.api_key, ACCOUNT_USER["email"]) as rest,
    ):
        key = events.trigger("Late", "airflow", custom_details={"table": "orders"})
        events.trigger("Late again", "airflow", dedup_key=key)
        events.acknowledge(key)
        (incident,) = rest.list_all("incidents", params={"incident_key": key})
        path = f"incidents/{incident['id']}"
        assert incident["status"] == "acknowledged"
        assert rest.rget(f"{path}/alerts")[0]["body"]["details"] == {"table": "orders"}
        assert rest.rpost(f"{path}/notes", json={"content": "Looking"})["content"] == "Looking"
        assert rest.rput(path, json={"type": "incident_reference", "status": "resolved"})["status"] == "resolved"
        events.trigger("Late", "airflow", dedup_key=key)
        events.resolve(key)
        with pytest.raises(HttpError):
            events.trigger("x" * 1025, "airflow")
    assert [(page.status, page.triggers) for page in pagerduty.pages] == [("resolved", 2), ("resolved", 1)]


def test_the_doctor_finds_each_mistake_and_pages_nobody(pagerduty, monkeypatch):
    def statuses(from_email=ACCOUNT_USER["email"], **policy):
        return [checkup.status for checkup in examine(RoutingPolicy(pagerduty=PagerDutyPolicy(from_email), **policy))]

    assert statuses(backup=Destination(pagerduty="${PAGERDUTY_UNSET}")) == ["problem", "ok", "note"]
    monkeypatch.setenv("PAGERDUTY_API_KEY", "wrong")
    assert statuses() == ["ok", "ok", "problem"]
    monkeypatch.setenv("PAGERDUTY_API_KEY", pagerduty.api_key)
    assert [statuses(address)[2] for address in ("", "nobody@example.com", ACCOUNT_USER["email"])] == [
        "problem",
        "problem",
        "ok",
    ]
    pagerduty.fail(503)
    assert statuses()[2] == "down"
    assert {method for method, _ in pagerduty.requests} == {"GET"}
