"""Situations that people have reported against other tools, on the rows of a real warehouse."""

from datetime import date, timedelta

import pytest

from evaluation.estate.records import Estate
from lineage.core.asset_rules import AssetRule, Check
from lineage.core.limits import Limits
from lineage.core.times import DAY, HOUR
from lineage.gateways.fixes.drafting import draft_fix
from lineage.gateways.repositories.policy import RepositoryPolicy
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.repos import commit
from tests.lineage.investigation.faults import LAST_3_DAYS
from tests.lineage.investigation.shop import RENUMBER, Model, blamed, blamed_tables

pytestmark = pytest.mark.slow

MART = ("daily_revenue", "revenue")
SOURCE = ("orders", None)


def arrive_late(shop):
    """40% of the orders are loaded one or two days late, and the rest at once."""
    shop.change(
        "ALTER TABLE orders ADD COLUMN _loaded_at TIMESTAMP",
        "UPDATE orders SET _loaded_at = ordered_at + to_days([0, 0, 0, 1, 2][roll(id, 'late', 5) + 1])",
        "DELETE FROM orders WHERE _loaded_at > ago(0) + INTERVAL 8 HOUR",
    )


@pytest.mark.parametrize(("per_day", "asked"), [(400, MART), (800, SOURCE)], ids=str)
class TestLateArrivals:
    def test_a_day_that_is_still_filling_in_raises_no_alarm(self, make_shop, per_day, asked):
        shop = make_shop(per_day=per_day)
        arrive_late(shop)
        shop.deploy()
        diagnosis = shop.diagnose(*asked)
        assert diagnosis.verdict == "healthy", diagnosis.summary

    def test_losing_most_of_yesterday_for_good_does(self, make_shop, per_day, asked):
        shop = make_shop(per_day=per_day)
        arrive_late(shop)
        shop.change("DELETE FROM orders WHERE days_old(ordered_at) = 1 AND roll(id, 'lost', 10) < 6")
        shop.deploy()
        diagnosis = shop.diagnose(*asked)
        assert blamed_tables(diagnosis) == {"orders"}, diagnosis.summary


@pytest.mark.parametrize("has_sql", [True, False], ids=["with SQL", "without SQL"])
@pytest.mark.parametrize(("lost", "days_ago", "per_day"), [(100, 2, 200), (90, 2, 60), (90, 9, 200)])
def test_a_copy_that_lacks_a_day_of_its_whole_parent_is_the_cause(make_shop, lost, days_ago, per_day, has_sql):
    shop = make_shop(per_day=per_day)
    shop.models = {"orders_copy": Model("SELECT * FROM {orders}", published=None if has_sql else "")}
    shop.deploy()
    shop.store.run(
        f"DELETE FROM orders_copy WHERE {shop.day_sql} = '{shop.ago(days_ago)[0]}' AND id % 10 < {lost} / 10"
    )
    diagnosis = shop.diagnose("orders_copy", None)
    assert blamed_tables(diagnosis) == {"orders_copy"}, diagnosis.summary


def test_thirty_small_sound_tables_raise_at_most_one_alarm(make_shop):
    shop = make_shop(days=1)
    shop.models = {}
    names = [f"small_{number}" for number in range(30)]
    for number, name in enumerate(names):
        # From a row a week to five a day, at random times.
        rows = round(120 / 7 * 35 ** (number / 29))
        shop.change(
            f"""CREATE TABLE {name} AS
            SELECT n AS id, ago(120) + INTERVAL (roll(n, 'time{number}', 120 * 86400)) SECOND AS created_at,
                CASE WHEN roll(n, 'null{number}', 10) >= 3 THEN 10 + roll(n, 'score{number}', 50) END AS score
            FROM range({rows}) AS numbers(n)"""
        )
    shop.deploy()
    investigator = shop.investigator()
    with investigator.catalog:
        diagnoses = [investigator.diagnose(shop.urn(name), at=shop.at)[1] for name in names]
    assert all(diagnosis.cost.queries for diagnosis in diagnoses)
    alarms = [diagnosis.summary for diagnosis in diagnoses if diagnosis.verdict == "cause_found"]
    assert len(alarms) <= 1, alarms


@pytest.mark.parametrize(
    "fact",
    [
        "SELECT o.*, p.category FROM {stg_orders} AS o LEFT JOIN {dim_products} AS p ON p.id = o.product_id",
        "SELECT * FROM {stg_orders}",
    ],
    ids=["joined", "linked only by the test"],
)
@pytest.mark.parametrize("bad_keys", [f"{LAST_3_DAYS} AND id % 4 = 0", "days_old(ordered_at) = 1 AND id % 40 = 0"])
def test_bad_keys_are_blamed_on_the_raw_sales_and_not_on_the_sound_dimension(shop, fact, bad_keys):
    shop.models["fct_sales"] = Model(fact)
    del shop.models["category_revenue"]
    shop.change(f"UPDATE orders SET product_id = '#' || (id % 9973) WHERE {bad_keys}")
    shop.deploy()
    link = {"model": "{{ ref('fct_sales') }}", "column_name": "product_id", "to": "ref('dim_products')", "field": "id"}
    for table in ("fct_sales", "dim_products"):
        shop.fail_test(table, "relationships", **link)
    of_fact = shop.diagnose("fct_sales", None)
    assert blamed_tables(of_fact) == {"orders"}, of_fact.summary
    of_dimension = shop.diagnose("dim_products", None)
    assert blamed_tables(of_dimension) <= {"orders"}, of_dimension.summary


@pytest.mark.parametrize("how", ["a batch inserted twice", "a union that overlaps"])
def test_uniqueness_that_fails_in_staging_and_in_two_marts_has_one_cause(shop, how):
    staged = "SELECT id, id // 2 AS basket, id % 2 AS line, ordered_at, country, amount FROM {orders}"
    recent = f" WHERE ordered_at >= '{shop.ago(2)[0]}'"
    shop.models = {
        "stg_lines": Model(f"{staged} UNION ALL {staged}{recent}" if "union" in how else staged),
        "sales": Model("SELECT id AS sale_id, ordered_at, amount FROM {stg_lines}"),
        "baskets": Model("SELECT basket, line, ordered_at, country FROM {stg_lines}"),
    }
    shop.deploy()
    if "batch" in how:
        shop.store.run(f"INSERT INTO stg_lines SELECT * FROM stg_lines{recent}")
        shop.build(skip=["stg_lines"])
    for table in ("stg_lines", "baskets"):
        shop.fail_test(table, "unique_combination_of_columns", combination_of_columns="['basket', 'line']")
    shop.fail_test("sales", "unique", column_name="sale_id")
    causes = {table: blamed(shop.diagnose(table, None)) for table in shop.models}
    assert [table for table, _ in causes["stg_lines"]] == ["stg_lines"]
    assert causes["sales"] == causes["baskets"] == causes["stg_lines"]


@pytest.mark.parametrize(
    ("earlier", "per_day", "asked"),
    [("14, 15", 200, MART), ("15, 16", 200, SOURCE), ("8, 15", 300, MART)],
    ids=str,
)
def test_an_earlier_outage_is_no_weekly_pattern(make_shop, earlier, per_day, asked):
    shop = make_shop(per_day=per_day, days=42)
    share = f"CASE WHEN days_old(ordered_at) IN (1, {earlier}) THEN 50 ELSE 1 END"
    shop.change(f"UPDATE orders SET amount = NULL WHERE roll(id, 'null', 100) < {share}")
    shop.deploy()
    diagnosis = shop.diagnose(*asked)
    assert set(blamed(diagnosis)) == {("orders", "null_rate")}, diagnosis.summary
    assert any(shop.ago(1)[0] in cause.finding.days for cause in diagnosis.causes)


@pytest.mark.parametrize(
    ("today", "per_day", "asked"),
    [(date(2026, 7, 2), 100, MART), (date(2026, 7, 2), 30, SOURCE), (date(2026, 10, 7), 100, MART)],
    ids=str,
)
def test_a_peak_on_the_first_of_every_month_raises_no_alarm(make_shop, today, per_day, asked):
    shop = make_shop(today=today, days=110, per_day=5 * per_day)
    shop.change("DELETE FROM orders WHERE day(ordered_at) > 1 AND roll(id, 'ordinary', 5) > 0", RENUMBER)
    shop.deploy()
    diagnosis = shop.diagnose(*asked)
    assert diagnosis.verdict == "healthy", diagnosis.summary


class TestWideTables:
    @pytest.fixture
    def wide(self, make_shop):
        shop = make_shop(days=21, per_day=40)
        columns = ", ".join(f"(id * {number}) % 7 + 10 AS c{number}" for number in range(3, 501))
        shop.change(
            f"CREATE TABLE wide AS SELECT id, ordered_at, {columns} FROM orders",
            f"UPDATE wide SET c400 = NULL WHERE {LAST_3_DAYS}",
        )
        shop.models = {"totals": Model("SELECT {day} AS day, SUM(c400) AS total FROM {wide} GROUP BY 1")}
        shop.deploy()
        return shop

    @pytest.mark.parametrize("asked", [("wide", None), ("totals", "total")], ids=str)
    def test_column_400_of_500_is_found_to_be_null(self, wide, asked):
        diagnosis = wide.diagnose(*asked)
        assert blamed(diagnosis) == [("wide", "null_rate")], diagnosis.summary
        assert diagnosis.causes[0].column == "c400"

    def test_a_column_that_the_budget_did_not_reach_is_not_healthy(self, wide):
        diagnosis = wide.diagnose("wide", None, limits=Limits(diagnosis_queries=2))
        assert diagnosis.verdict != "healthy", diagnosis.summary


class TestDeclaredChecks:
    @pytest.fixture
    def shop(self, make_shop):
        shop = make_shop("postgres", days=21, per_day=60)
        shop.deploy()
        return shop

    def diagnose(self, shop, condition="amount > 0", **settings):
        rule = AssetRule("orders", checks=(Check(name="sane amounts", sql=condition),))
        return shop.diagnose(policy=DiagnosisPolicy(assets=(rule,)), **settings)

    def test_one_that_runs_decides(self, shop):
        assert self.diagnose(shop).verdict == "healthy"
        assert blamed_tables(self.diagnose(shop, "amount > 30")) == {"orders"}

    def test_one_that_the_budget_stops_is_inconclusive(self, shop):
        warehouse = shop.warehouse(daily_probes=0)
        assert self.diagnose(shop, warehouse=warehouse).verdict == "inconclusive"

    def test_one_that_runs_out_of_time_is_inconclusive(self, shop):
        orders = shop.table("orders")
        endless = f"amount < (SELECT SUM(a.amount + b.amount + c.amount) FROM {orders} a, {orders} b, {orders} c)"
        diagnosis = self.diagnose(shop, endless, limits=Limits(probe_timeout=timedelta(seconds=0.5)))
        assert diagnosis.verdict == "inconclusive", diagnosis.summary

    def test_one_that_the_warehouse_cannot_run_is_inconclusive(self, shop):
        diagnosis = self.diagnose(shop, "no_such_column > 0")
        assert diagnosis.verdict == "inconclusive", diagnosis.summary

    def test_one_whose_login_is_refused_is_inconclusive(self, shop):
        assert self.diagnose(shop, warehouse=shop.wrong_login()).verdict == "inconclusive"


@pytest.mark.parametrize("is_ingested", [True, False], ids=["the catalog has the new name", "it has not"])
def test_a_renamed_source_column_is_the_cause_until_it_is_undone(make_shop, tmp_path, is_ingested):
    shop = make_shop("postgres")
    shop.deploy()
    project = {
        "dbt_project.yml": "name: shop\n",
        "models/stg_orders.sql": shop.compile(shop.models["stg_orders"].sql),
    }
    commit(tmp_path / "project", project, at=shop.at - 200 * DAY)
    shop.store.run("ALTER TABLE orders RENAME COLUMN amount TO amount_net")
    estate = Estate(shop.at - HOUR)
    estate.run(shop.dbt_urn("stg_orders"), shop.at - DAY - 3 * HOUR)
    estate.run(shop.dbt_urn("stg_orders"), shop.at - 3 * HOUR, "FAILURE", error='column "amount" does not exist')
    shop.catalog.load_records(estate.records)
    if is_ingested:
        shop.publish()

    repository = RepositoryPolicy(project="shop", path=str(tmp_path / "project"))
    investigator = shop.investigator(repositories=[repository])
    with investigator.catalog:
        snapshot, diagnosis = investigator.diagnose(shop.urn("daily_revenue"), at=shop.at, column="revenue")
        assert blamed(diagnosis) == [("orders", "schema_change")], diagnosis.summary
        fix = draft_fix(investigator, snapshot, diagnosis).fix
    change = diagnosis.causes[0].change
    assert change is None or change.author is None
    assert "amount_net" in (fix.diff or ""), fix.summary

    shop.at += 2 * HOUR
    shop.change("INSERT INTO orders SELECT * FROM orders WHERE days_old(ordered_at) = 1")
    shop.deploy()
    estate = Estate(shop.at)
    estate.run(shop.dbt_urn("stg_orders"), shop.at - HOUR)
    shop.catalog.load_records(estate.records)
    assert blamed(shop.diagnose()) == [("orders", "duplicates")]
