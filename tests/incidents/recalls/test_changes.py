"""The world goes on while a recall is open."""

import pytest

from lineage.core.times import DAY, HOUR
from tests.fixtures.desk import now
from tests.incidents.recalls.conftest import (
    ACTIVE,
    BILLING,
    COLUMNS,
    LEDGER,
    ORDERS,
    REBUILD,
    RESTORE,
    URL,
    VIEW,
    Recalling,
    let_time_pass,
    tick,
)

pytestmark = pytest.mark.slow


def table(shop, name, parent):
    return shop.describe(lambda estate: estate.table(f"shop.main.{name}", [parent], platform="duckdb", columns=COLUMNS))


def test_bad_data_that_comes_back_undoes_the_proof_of_all_that_is_made_from_it(shop, desk, recall):
    shop.repair()
    recall.ask("verify")
    shop.ran(BILLING)
    recall.ask("verify")
    recall.decide("close")
    shop.sql("UPDATE orders SET amount = -5 WHERE id = 19")
    shop.ran(BILLING)
    let_time_pass(desk)
    assert (recall.state, recall.holds("cleared"), recall.hold(VIEW)["proof"]) == ("contained", [], None)
    recall.decide("contain")
    assert desk.tags(BILLING) == [ACTIVE]


def test_a_step_that_mended_nothing_gets_no_credit_for_a_later_repair(shop):
    idle = {"name": "idle", "assets": ["orders"], "sql": {"url": URL, "statements": ["SELECT 1"]}}
    broken = {"name": "broken", "assets": ["ledger"], "sql": {"url": URL, "statements": ["SELECT nope"]}}
    shop.write_policy(idle, REBUILD, broken)
    recall = shop.recall().contain()
    assert recall.decide("recover")["state"] == "failed"
    shop.repair()
    recall.ask("verify")
    assert recall.holds("cleared") == ["orders"]


def test_one_recovery_is_proof_for_every_recall_of_its_assets(shop):
    shop.write_policy(RESTORE, REBUILD)
    first = shop.recall().contain()
    second = shop.recall().contain()
    first.decide("recover")
    assert (first.holds(), second.holds(), second.plans("recover", "pending")) == (["ledger"], ["ledger"], [])


def test_readers_that_appear_later_are_held_unless_they_can_only_have_read_clean_data(shop, desk, recall):
    shop.repair()
    recall.ask("verify")
    recall.waive(LEDGER)
    table(shop, "copied", ORDERS), table(shop, "below_waived", LEDGER)
    shop.describe(lambda estate: (estate.dashboard("late", [BILLING]), estate.dashboard("fine", [ORDERS])))
    let_time_pass(desk)
    assert {"copied", "below_waived", "late"} < set(recall.holds())
    assert (recall.holds("cleared"), len(recall.plans("contain", "pending")[0]["effects"])) == (["fine", "orders"], 4)


def test_lineage_that_vanishes_clears_nothing(shop, recall):
    shop.describe(lambda estate: estate.lineage(VIEW.replace("duckdb", "dbt"), []))
    shop.repair()
    recall.ask("verify")
    assert recall.holds("cleared") == ["orders"]


def test_waiving_the_cause_before_the_map_still_holds_its_readers(shop, desk):
    recall = shop.recall()
    desk.catalog.stop()
    recall.ask()
    recall.waive(ORDERS)
    desk.catalog.start()
    assert desk.service.get("holds/check/", asset="billing").status_code == 409
    let_time_pass(desk)
    assert (recall.state, "billing" in recall.holds()) == ("mapped", True)


def test_a_materialized_view_needs_a_refresh(shop):
    def build(estate):
        urn = estate.table("dw.public.stored", [ORDERS], platform="redshift", view=True)
        estate.add(urn, "viewProperties", {"materialized": True, "viewLogic": "SELECT 1", "viewLanguage": "SQL"})
        estate.table("dw.public.plain", [ORDERS], platform="redshift", view=True)

    shop.describe(build)
    recall = shop.recall().contain()
    shop.repair()
    recall.ask("verify")
    assert recall.holds("cleared") == ["orders", "plain"]


def test_equal_row_counts_do_not_clear_wrong_values(shop, desk):
    when = "(now() AT TIME ZONE 'UTC') - to_hours(i::INT) AS created_at"
    shop.sql(f"CREATE TABLE trips AS SELECT if(i = 30, 99, 1) AS paid, 2 AS price, {when} FROM range(400) r(i)")
    shop.sql("CREATE TABLE kept AS FROM trips")

    def build(estate):
        urn = estate.table("shop.main.trips", platform="duckdb")
        estate.assertion(urn, "fair", {now() - 3 * DAY: "SUCCESS", now() - 3 * HOUR: "FAILURE"})
        estate.table("shop.main.kept", [urn], platform="duckdb")
        return urn

    trips = shop.describe(build)
    recall = Recalling(desk, trips).contain()
    shop.sql("UPDATE trips SET paid = 1")
    shop.describe(lambda estate: estate.assertion(trips, "fair", {tick(): "SUCCESS"}))
    recall.ask("verify")
    assert (recall.holds("cleared"), recall.holds()) == (["trips"], ["kept"])
