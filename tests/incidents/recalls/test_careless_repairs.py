"""Repairs that look finished, and are not."""

import pytest

from tests.incidents.recalls.pipeline import (
    BAD_DAYS,
    EVERYTHING,
    FAULTS,
    ORDERS,
    REVENUE,
    SALES,
    Pipeline,
    cleared_after_verifying,
)

pytestmark = pytest.mark.slow

DAYS = {"day": ("DATE", "day")}
SOME_NULLS = f"UPDATE orders SET amount = NULL WHERE id % 5 = 0 AND {BAD_DAYS}"


@pytest.fixture
def pipeline(desk, approvers, tmp_path):
    return Pipeline(desk, tmp_path)


def repair_everything(pipeline, recall):
    pipeline.reload()
    recall.ask("verify")
    pipeline.build()
    recall.ask("verify")


def test_a_fault_that_returns_before_the_close_is_approved_takes_it_back(pipeline):
    recall = pipeline.spoil("duplicates")
    repair_everything(pipeline, recall)
    assert recall.holds() == []
    pipeline.sql(FAULTS["duplicates"])
    pipeline.build()
    recall.ask("verify")
    assert recall.holds() == EVERYTHING


def test_nothing_is_cleared_on_a_parent_that_went_bad_after_it_was_cleared(pipeline):
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.build(SALES, REVENUE)
    recall.ask("verify")
    assert recall.holds() == ["country_sales"]
    pipeline.sql(f"INSERT INTO sales FROM sales WHERE {BAD_DAYS}")
    pipeline.build(*list(pipeline.models)[1:])
    assert cleared_after_verifying(recall) == ["orders"]


def test_a_cleared_table_that_only_lags_behind_its_source_stays_cleared(pipeline):
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.build(SALES, REVENUE)
    recall.ask("verify")
    pipeline.sql("UPDATE orders SET status = 'shipped' WHERE id % 9 = 0")
    recall.ask("verify")
    assert recall.holds() == ["country_sales"]


@pytest.mark.parametrize(
    "too_much",
    [
        "DELETE FROM orders WHERE ordered_at < $today - 45",
        f"DELETE FROM orders WHERE id % 50 = 0 AND {BAD_DAYS}",
    ],
    ids=["the old history", "both copies of a few"],
)
def test_removing_duplicates_must_keep_every_other_row(pipeline, too_much):
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.sql(too_much)
    pipeline.build()
    assert cleared_after_verifying(recall) == []
    assert "has lost" in recall.hold(ORDERS)["action"]


def test_a_check_that_passes_because_its_bad_rows_were_deleted_clears_nothing(pipeline):
    pipeline.write_policy(assets=[{"match": "orders", "checks": [{"column": "amount", "not_null": True}]}])
    ids = pipeline.add("ids", ORDERS, "SELECT id FROM shop.main.orders", {"id": ("BIGINT", "id")})
    pipeline.sql(SOME_NULLS)
    pipeline.build()
    recall = pipeline.recall()
    assert "ids" not in recall.holds()
    pipeline.sql("DELETE FROM orders WHERE amount IS NULL")
    pipeline.build()
    assert cleared_after_verifying(recall) == []
    # Lost rows reach a reader that never reads the amount.
    assert recall.hold(ids)["state"] == "active"


@pytest.mark.parametrize(
    ("fault", "repair", "said"),
    [
        (SOME_NULLS, "UPDATE orders SET amount = 35 WHERE amount IS NULL", "commonest amount"),
        (
            FAULTS["distribution"],
            f"UPDATE orders SET amount = amount / 100 WHERE {BAD_DAYS} OR ordered_at < $today - 45",
            "average of amount",
        ),
    ],
    ids=["one value for every null", "a correction that hits old rows"],
)
def test_values_that_are_wrong_in_a_new_way_are_no_repair(pipeline, fault, repair, said):
    pipeline.sql(fault)
    pipeline.build()
    recall = pipeline.recall()
    pipeline.sql(repair)
    pipeline.build()
    assert cleared_after_verifying(recall) == []
    assert said in recall.hold(ORDERS)["action"]


def test_a_second_fault_in_the_same_source_must_be_gone_too(pipeline):
    nulls = "UPDATE orders SET amount = NULL WHERE CAST(ordered_at AS DATE) = $today - 7 AND id % {} = 0"
    pipeline.sql(nulls.format(2))
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.sql(nulls.format(80))
    pipeline.build()
    assert cleared_after_verifying(recall) == []


@pytest.mark.parametrize(
    ("figure", "is_cleared"),
    [("revenue * 2", True), ("SUM(revenue) OVER (ORDER BY day ROWS BETWEEN CURRENT ROW AND 7 FOLLOWING)", False)],
    ids=["row by row", "a window that looks ahead"],
)
def test_a_backfill_of_the_bad_days_is_enough_only_if_they_reach_no_others(pipeline, figure, is_cleared):
    sql = f"SELECT day, {figure} AS total FROM shop.main.daily_revenue"
    urn = pipeline.add("totals", REVENUE, sql, {**DAYS, "total": ("DOUBLE", "revenue")}, "incremental")
    recall = pipeline.spoil("distribution")
    pipeline.reload()
    pipeline.build(*list(pipeline.models)[:-1])
    pipeline.sql(f"DELETE FROM totals WHERE day >= $today - 5; INSERT INTO totals FROM ({sql}) WHERE day >= $today - 5")
    recall.ask("verify")
    assert (recall.hold(urn)["state"] == "cleared") == is_cleared


def test_an_incremental_model_that_lost_its_old_rows_is_not_cleared(pipeline):
    sql = "SELECT day, revenue FROM shop.main.daily_revenue"
    pipeline.add("totals", REVENUE, sql, {**DAYS, "revenue": ("DOUBLE", "revenue")}, "incremental")
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.build()
    pipeline.sql("DELETE FROM totals WHERE day < $today - 30")
    recall.ask("verify")
    assert recall.holds() == ["totals"]


def test_an_emptied_table_whose_rows_are_all_of_today_is_not_cleared(pipeline):
    sql = "SELECT current_date AS as_of_date, country, SUM(amount) AS revenue FROM shop.main.sales GROUP BY 1, 2"
    columns = {"as_of_date": ("DATE", None), "country": ("VARCHAR", "country"), "revenue": ("DOUBLE", "amount")}
    pipeline.add("kpi", SALES, sql, columns)
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.build()
    pipeline.sql("DELETE FROM kpi")
    recall.ask("verify")
    assert recall.holds() == ["kpi"]


def test_sql_that_reads_the_clock_does_not_excuse_bad_days(pipeline):
    sql = "SELECT day, revenue FROM shop.main.daily_revenue WHERE day < current_date"
    urn = pipeline.add("closed", REVENUE, sql, {**DAYS, "revenue": ("DOUBLE", "revenue")})
    pipeline.write_policy(assets=[{"match": "closed", "build": "full"}])
    recall = pipeline.spoil("distribution")
    pipeline.reload()
    pipeline.build(*list(pipeline.models)[:-1])
    recall.ask("verify")
    pipeline.build(urn, really=False)
    recall.ask("verify")
    assert recall.holds() == ["closed"]


@pytest.mark.parametrize("really", [True, False], ids=["rebuilt", "only said to be"])
def test_rows_that_came_since_a_rebuild_do_not_keep_it_from_counting(pipeline, really):
    sql = "SELECT country, COUNT(*) AS orders, SUM(amount) AS revenue FROM shop.main.orders GROUP BY 1"
    columns = {"country": ("VARCHAR", "country"), "orders": ("BIGINT", None), "revenue": ("DOUBLE", "amount")}
    urn = pipeline.add("live", ORDERS, sql, columns)
    recall = pipeline.spoil("duplicates")
    pipeline.reload()
    pipeline.build(*list(pipeline.models)[:-1])
    pipeline.build(urn, really=really)
    pipeline.sql("INSERT INTO orders SELECT MAX(id) + 1, timezone('UTC', now()), 'DE', 'paid', 25 FROM orders")
    recall.ask("verify")
    assert recall.holds() == ([] if really else ["live"])
