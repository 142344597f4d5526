"""Each main family of faults is found in real warehouses, and its proof runs there and gives the right number."""

import pytest

from lineage.core.complaints import Complaint
from tests.lineage.investigation.faults import (
    FAULTS,
    LAST_3_DAYS,
    add_fees_by_band,
    filter_by,
    load_nightly,
    report_on_a_calendar,
    skip_an_incremental_run,
    spoil,
)
from tests.lineage.investigation.proofs import check_cause, check_queries
from tests.lineage.investigation.shop import Model, blamed, blamed_tables

pytestmark = pytest.mark.slow

ON_SQLITE = ("duplicates", "new value", "missing hours", "not rebuilt", "null times among ids in order", "lost band")
CASES = [(store, name) for store in ("duck", "postgres") for name in FAULTS] + [("lite", name) for name in ON_SQLITE]
# How the raw table keeps `ordered_at`, and how staging reads it.
STORED_TIMES = {
    ("duck", "text"): ("strftime(ordered_at, '%Y-%m-%dT%H:%M:%S')", "CAST(ordered_at AS TIMESTAMP)"),
    ("duck", "milliseconds"): ("epoch_ms(ordered_at)", "epoch_ms(ordered_at)"),
    ("postgres", "text"): ("strftime(ordered_at, '%Y-%m-%d %H:%M:%S')", "CAST(ordered_at AS TIMESTAMP)"),
    ("postgres", "seconds"): ("CAST(epoch(ordered_at) AS BIGINT)", "to_timestamp(ordered_at) AT TIME ZONE 'UTC'"),
    ("lite", "seconds"): ("CAST(epoch(ordered_at) AS BIGINT)", "datetime(ordered_at, 'unixepoch')"),
}


@pytest.mark.parametrize(("store", "name"), CASES)
def test_the_fault_is_found_and_its_queries_give_the_true_number(make_shop, store, name):
    shop = make_shop(store)
    sound = spoil(shop, name)
    cause = check_cause(shop, shop.diagnose(), name)
    check_queries(shop, cause, sound)


@pytest.mark.parametrize("store", ["duck", "postgres", "lite"])
def test_a_sound_pipeline_is_healthy(make_shop, store):
    shop = make_shop(store)
    shop.deploy()
    diagnosis = shop.diagnose()
    assert (diagnosis.verdict, diagnosis.coverage.gaps) == ("healthy", ()), diagnosis.summary
    assert diagnosis.cost.queries > 0


@pytest.mark.parametrize("prepare", [load_nightly, lambda shop: None], ids=["load times", "ids in order"])
def test_times_that_are_null_on_every_day_are_no_fault(shop, prepare):
    prepare(shop)
    shop.change("UPDATE orders SET ordered_at = NULL WHERE roll(id, 'null', 50) = 0")
    shop.deploy()
    diagnosis = shop.diagnose()
    assert diagnosis.verdict == "healthy", diagnosis.summary


def test_a_surcharge_for_only_the_lowest_band_is_no_fault(shop):
    add_fees_by_band(shop, "LEFT JOIN")
    shop.change("DELETE FROM bands WHERE from_amount > 0")
    shop.deploy()
    diagnosis = shop.diagnose()
    assert diagnosis.verdict == "healthy", diagnosis.summary


def test_a_filter_by_a_short_list_is_no_fault(shop):
    shop.change("CREATE TABLE featured AS SELECT id FROM products WHERE category <> 'toys'")
    filter_by("o.product_id IN (SELECT id FROM {featured})")(shop)
    shop.deploy()
    diagnosis = shop.diagnose()
    assert diagnosis.verdict == "healthy", diagnosis.summary


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE orders SET amount = 0 WHERE days_old(ordered_at) <= 8 AND id % 2 = 0",
        "INSERT INTO orders SELECT * FROM orders WHERE days_old(ordered_at) <= 8",
    ],
    ids=["zeros", "duplicates"],
)
def test_a_fault_upstream_does_not_hide_a_hole_in_an_incremental_model(shop, statement):
    shop.change(statement)
    shop.build()
    skip_an_incremental_run(shop)
    diagnosis = shop.diagnose()
    assert blamed_tables(diagnosis) == {"orders", "fct_sales"}, diagnosis.summary


@pytest.mark.parametrize(("present", "absent"), [("active", "inactive"), ("price_tier_1", "price_tier_2")])
def test_a_value_is_not_taken_for_a_spelling_of_its_opposite_or_its_neighbour(shop, present, absent):
    shop.change(f"UPDATE products SET category = '{present}'", f"UPDATE orders SET country = '{present}'")
    shop.models["fct_sales"].sql += f" AND p.category <> '{absent}' AND o.country <> '{absent}'"
    shop.deploy()
    diagnosis = shop.diagnose()
    assert diagnosis.verdict == "healthy", diagnosis.summary


def test_a_mart_on_a_calendar_is_judged_by_day(shop):
    report_on_a_calendar(shop)
    spoil(shop, "unit change")
    cause = check_cause(shop, shop.diagnose(), "unit change")
    assert cause.effect.days == shop.ago(1, 2, 3)


def test_a_loss_that_reached_only_the_last_week_of_a_month_is_found(make_shop):
    shop = make_shop(days=70)
    shop.models["daily_revenue"].sql = shop.models["daily_revenue"].sql.replace("{day}", "DATE_TRUNC('month', {day})")
    sales = shop.models["fct_sales"]
    sales.materialization = "incremental"
    sales.published = sales.sql + " AND o.ordered_at > (SELECT MAX(ordered_at) FROM {fct_sales})"
    shop.build()
    shop.change("DELETE FROM products WHERE id < 'P-140'")
    shop.store.run(f"DELETE FROM fct_sales WHERE product_id < 'P-140' AND {shop.day_sql} >= '{shop.ago(7)[0]}'")
    shop.build(skip=["fct_sales"])
    shop.publish()
    diagnosis = shop.diagnose()
    assert blamed_tables(diagnosis) == {"products"}, diagnosis.summary


def test_a_shift_of_times_answers_a_complaint_about_its_first_day(shop):
    spoil(shop, "time zone shift")
    diagnosis = shop.diagnose(complaint=Complaint(since=shop.ago(3)[0], direction="low"))
    assert blamed(diagnosis) == [("orders", "time_shift")], diagnosis.summary
    effect = diagnosis.causes[0].effect
    assert effect.days == shop.ago(3)
    assert effect.observed < effect.without


def test_many_rare_new_values_are_not_all_said_to_be_the_one_that_may_be_named(shop):
    new_status = "CASE WHEN id % 8 = 0 THEN 'on_hold' ELSE 'code_' || id % 41 END"
    shop.change(f"UPDATE orders SET status = {new_status} WHERE status = 'shipped' AND {LAST_3_DAYS}")
    shop.deploy()
    diagnosis = shop.diagnose()
    assert blamed(diagnosis) == [("orders", "new_value")], diagnosis.summary
    finding = diagnosis.causes[0].finding
    if finding.segment:
        in_segment = shop.query(f"SELECT id FROM orders WHERE status = '{finding.segment['status']}'")
        assert finding.rows == len(in_segment), finding.summary


@pytest.mark.parametrize(("store", "form"), STORED_TIMES)
def test_times_kept_as_text_or_numbers_date_the_fault(make_shop, store, form):
    stored, read = STORED_TIMES[store, form]
    shop = make_shop(store)
    staging = shop.models["stg_orders"]
    staging.sql = staging.sql.replace("ordered_at", f"{read} AS ordered_at")
    shop.change(
        f"CREATE OR REPLACE TABLE orders AS SELECT *, {LAST_3_DAYS} AS is_bad FROM orders",
        f"CREATE OR REPLACE TABLE orders AS SELECT * REPLACE ({stored} AS ordered_at) FROM orders",
    )
    shop.build()
    sound = shop.revenue()
    shop.change("UPDATE orders SET amount = amount * 100 WHERE is_bad", "ALTER TABLE orders DROP COLUMN is_bad")
    shop.deploy()
    check_queries(shop, check_cause(shop, shop.diagnose(), "unit change"), sound)


@pytest.mark.parametrize(
    ("name", "statement", "column"),
    [
        ("new_value", """UPDATE orders SET "order" = 'in_transit' WHERE "order" = 'shipped' AND {recent}""", "order"),
        ("distribution", 'UPDATE orders SET "Net Amount" = "Net Amount" * 100 WHERE {recent}', "net amount"),
        ("duplicates", "INSERT INTO orders SELECT * FROM orders WHERE {recent}", None),
    ],
    ids=["new value", "unit change", "duplicates"],
)
def test_mixed_case_and_reserved_column_names_on_postgres(make_shop, name, statement, column):
    shop = make_shop("postgres")
    shop.change(
        'CREATE OR REPLACE TABLE orders AS SELECT id AS "OrderId", ordered_at AS "OrderedAt", product_id AS "user", '
        'country AS "group", status AS "order", amount AS "Net Amount" FROM orders'
    )
    shop.models["stg_orders"] = Model(
        'SELECT "OrderId" AS id, "OrderedAt" AS ordered_at, "user" AS product_id, "group" AS country, '
        '"order" AS status, "Net Amount" AS amount FROM {orders}',
        "view",
    )
    shop.build()
    sound = shop.revenue()
    shop.change(statement.format(recent='days_old("OrderedAt") <= 3'))
    shop.deploy()
    diagnosis = shop.diagnose()
    assert blamed(diagnosis) == [("orders", name)], diagnosis.summary
    cause = diagnosis.causes[0]
    if column:
        assert cause.column.lower() == column
    check_queries(shop, cause, sound)


def test_an_edit_that_reached_only_the_newest_days_of_an_undated_total_is_the_cause(shop):
    shop.models["totals"] = Model("SELECT category, SUM(amount) AS revenue FROM {fct_sales} GROUP BY 1")
    shop.models["fct_sales"].materialization = "incremental"
    shop.deploy()
    shop.edit("fct_sales", "IN ('paid', 'shipped')", "IN ('paid')", days_ago=7)
    earlier = shop.compile(shop.models["fct_sales"].sql).replace("'paid'", "'shipped'")
    with shop.store.connect() as connection:
        connection.execute(f"INSERT INTO fct_sales {earlier} AND o.ordered_at < DATE '{shop.ago(7)[0]}'")
    shop.build(skip=["fct_sales"])
    diagnosis = shop.diagnose("totals", "revenue")
    assert blamed(diagnosis) == [("fct_sales", "sql_change")], diagnosis.summary
