"""From an alert's words to its asset."""

import pytest

from tests.incidents.alerts.conftest import FACTS, SALES, listed
from tests.incidents.conftest import error_of

pytestmark = pytest.mark.usefixtures("demo_catalog")
RULES = r"""
routing:
  rules:
    - {when: {title: heartbeat}, ignore: true}
    - when: {asset: '^monitor/(?P<table>\w+)'}
      asset: "{schema}.{table}"
      kind: Freshness
"""


def inbox(desk):
    return [alert["asset"] for alert in desk.responder.get("alerts/", state="inbox").json()["results"]]


def test_an_assignment_settles_all_that_wait_and_is_remembered(desk, send):
    first = send("sales report")
    second = send("sales report")
    assert (inbox(desk), "no asset sales report" in first()["problem"]) == (["sales report"] * 2, True)
    path = f"alerts/{second()['id']}/assign/"
    assert error_of(desk.responder.post(path, asset="nothing")) == (400, "asset_unknown")
    assert error_of(desk.api("viewer").post(path, asset="daily_sales")) == (403, "forbidden")
    assert desk.responder.post(path, asset="daily_sales").status_code == 200
    desk.work()
    (incident,) = listed(desk)
    assert inbox(desk) == []
    assert incident["state"] == "diagnosed"
    assert incident["asset"] == SALES
    assert first()["urn"] == SALES
    desk.act(incident, "resolve")
    assert send("sales report")()["urn"] == SALES


def test_an_ambiguous_name_lists_its_candidates_and_can_be_dismissed(desk, send):
    alert = send("orders")
    assert len(alert()["candidates"]) == 2
    desk.responder.post(f"alerts/{alert()['id']}/dismiss/")
    assert alert()["state"] == "ignored"
    assert [incident["state"] for incident in listed(desk)] == ["resolved"]


def test_an_alert_that_its_sender_resolves_leaves_the_inbox(desk, send):
    send("sales report", id="1")
    send("sales report", id="1", status="resolved")
    assert inbox(desk) == []
    assert [incident["state"] for incident in listed(desk)] == ["resolved"]


def test_rules_name_the_asset_or_ignore_the_alert(desk, send, tmp_path):
    (tmp_path / "headwater.yaml").write_text(RULES)
    mapped = send("monitor/fct_orders/age", labels={"Schema": "marts"})()
    assert (mapped["urn"], mapped["kind"]) == (FACTS, "freshness")
    assert send("monitor/stg_orders/age")()["state"] == "inbox"
    assert send("dim_customers", title="Heartbeat test")()["state"] == "ignored"


def test_with_a_broken_policy_file_alerts_wait_until_it_is_mended(desk, send, tmp_path):
    (tmp_path / "headwater.yaml").write_text("routing: {rules: [{when: {title: '('}, ignore: true}]}")
    alert = send(SALES)
    assert "not a regular expression" in desk.incident(alert()["incident"])["error"]["message"]
    (tmp_path / "headwater.yaml").unlink()
    desk.settle()
    assert desk.incident(alert()["incident"])["state"] == "diagnosed"
