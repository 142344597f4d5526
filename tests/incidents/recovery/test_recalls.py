"""Recovery as a recall drives it."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from msgspec.structs import replace

from incidents.models import DiagnosisRecord, Recall
from incidents.policy import load_policy
from incidents.policy.snapshots import snapshot_store, take_snapshot
from lineage.core.times import DAY, iso, now
from lineage.investigation.result import Finding
from tests.incidents.recalls.conftest import (
    ORDERS,
    REBUILD,
    RESTORE,
    approvers,  # noqa: F401
    shop,  # noqa: F401
)
from tests.incidents.web.browser import Browser

# ruff: noqa: F811

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]


def date_by_rows(monkeypatch, *days):
    """Makes the cause one that an investigation found on these days."""
    stored = DiagnosisRecord.__dict__["value"]

    def value(record):
        diagnosis = stored.__get__(record, DiagnosisRecord)
        finding = Finding(summary="Amounts are negative.", days=tuple(iso(day)[:10] for day in days))
        cause = replace(diagnosis.causes[0], finding=finding, onset=iso(days[0]), last_good=iso(days[0] - 1000))
        return replace(diagnosis, causes=(cause,))

    monkeypatch.setattr(DiagnosisRecord, "value", property(value))


def test_a_recall_keeps_the_orders_that_came_after_the_snapshot(shop):
    shop.write_policy(RESTORE, REBUILD)
    shop.sql("INSERT INTO orders VALUES (20, 7, 30); UPDATE orders SET age = 31 WHERE id = 18")
    recall = shop.recall().contain()
    assert recall.decide("recover")["state"] == "applied"
    assert shop.sql("FROM orders WHERE id > 17 ORDER BY id") == [(18, 28, 31), (19, 29, 30), (20, 7, 30)]
    assert "orders" in recall.holds("cleared")


def test_the_last_good_time_may_be_after_the_event_time_of_the_bad_rows(shop, monkeypatch):
    recall = shop.recall()
    date_by_rows(monkeypatch, now() - 5 * DAY)
    assert recall.ask(last_good=iso(now() + DAY), work=False).status_code == 400
    assert recall.ask(last_good=iso(now() - DAY), work=False).status_code == 200
    assert Recall.objects.get().last_good > timezone.now() - timedelta(days=2)


@pytest.mark.parametrize("held", [False, True])
def test_the_sweep_prunes_table_snapshots_but_not_those_that_a_recall_may_restore(shop, desk, held):
    for age in (3 * DAY, DAY // 24):
        take_snapshot(load_policy(), "shop.main.orders", at=now() - age)
    store = snapshot_store(load_policy())
    _, before_fault, after_fault = store.manifests()
    if held:
        shop.recall().contain()
    shop.policy["recovery"]["snapshots"]["keep"] = "1m"
    shop.write_policy()
    desk.settle()
    assert store.manifests() == ([before_fault, after_fault] if held else [after_fault])
    assert desk.actions().count("snapshot.prune") == 1


@pytest.mark.parametrize("changed", ["rows", "step"])
def test_a_stale_plan_is_made_anew_and_cannot_be_retried(shop, desk, changed):
    shop.write_policy(RESTORE)
    recall = shop.recall().contain()
    if changed == "rows":
        shop.sql("UPDATE orders SET amount = -6 WHERE id = 18")
    else:
        shop.write_policy({**RESTORE, "timeout": "5m"})
    stale = recall.decide("recover")
    assert stale["state"] == "failed"
    retried = desk.responder.post(f"plans/{stale['id']}/retry/")
    assert retried.status_code == 409
    assert b"would be refused again" in retried.content
    assert recall.decide("recover")["state"] == "applied"
    assert shop.sql("SELECT min(amount) FROM orders") == [(10,)]


def test_the_timeline_gives_the_reason_why_a_hold_returned(shop, desk):
    recall = shop.recall().contain()
    shop.repair()
    recall.ask("verify")
    shop.sql("UPDATE orders SET amount = -5 WHERE id = 19")
    recall.ask("verify")
    assert recall.hold(ORDERS)["state"] == "active"
    timeline = Browser(desk.responder.user).open(f"/incidents/{recall.id}/").text
    assert re.search(r"Held \S*orders again.{0,120}has failed again", timeline)
    assert "tags could not be removed" not in timeline


@pytest.mark.parametrize(("days_ago", "first", "last"), [((9, 7), 9, 7), ((3, 1), 3, 0)])
def test_a_backfill_gets_the_bad_days_and_runs_to_today_if_the_fault_may_go_on(
    shop, monkeypatch, days_ago, first, last
):
    shop.write_policy({**REBUILD, "full_refresh": False, "backfill": True})
    recall = shop.recall()
    date_by_rows(monkeypatch, *(now() - ago * DAY for ago in days_ago))
    (plan,) = recall.contain().plans("recover")
    expected = {"start": iso(now() - first * DAY)[:10], "end": iso(now() - (last - 1) * DAY)[:10]}
    assert plan["effects"][0]["content"]["period"] == expected
