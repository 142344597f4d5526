"""What could not be examined is named, and is never the ground for `healthy`."""

import re

import pytest

from lineage.core.limits import Limits
from tests.lineage.investigation.faults import spoil
from tests.lineage.investigation.shop import blamed_tables, gaps

pytestmark = pytest.mark.slow

UNUSABLE_SQL = {
    "cannot be parsed": "SELECT id, FROM FROM {stg_orders} ((( WHERE",
    "names no real column": "SELECT id, ordered_at, no_such_column AS amount FROM {stg_orders}",
    "fails on the rows": "SELECT id, ordered_at, CAST(country || id AS INTEGER) * amount AS amount FROM {stg_orders}",
}


def make_python_model(shop):
    model = shop.models["fct_sales"]
    model.file = "models/fct_sales.py"
    model.published = "def model(dbt, session):\n    return dbt.ref('stg_orders')"


@pytest.mark.parametrize("sql", UNUSABLE_SQL.values(), ids=UNUSABLE_SQL)
def test_sql_that_cannot_be_used_is_a_gap(shop, sql):
    shop.models["fct_sales"].published = sql
    shop.deploy()
    diagnosis = shop.diagnose()
    assert "fct_sales" in gaps(diagnosis), diagnosis.summary
    assert diagnosis.verdict == "inconclusive", diagnosis.summary


def test_a_python_model_is_a_gap_that_the_summary_names(shop):
    make_python_model(shop)
    shop.deploy()
    diagnosis = shop.diagnose()
    assert "Python" in gaps(diagnosis)["fct_sales"]
    assert not diagnosis.causes
    assert "fct_sales" in diagnosis.summary


@pytest.mark.parametrize("model", ["Python", "unparsed"])
def test_a_fault_behind_a_model_that_cannot_be_read_is_not_healthy_nor_certainly_the_models(shop, model):
    if model == "Python":
        make_python_model(shop)
    else:
        shop.models["fct_sales"].published = UNUSABLE_SQL["cannot be parsed"]
    spoil(shop, "new value")
    diagnosis = shop.diagnose()
    assert diagnosis.verdict != "healthy", diagnosis.summary
    assert all(cause.asset == shop.urn("orders") or cause.confidence == "probable" for cause in diagnosis.causes)


@pytest.mark.parametrize("table", ["products", "fct_sales", "daily_revenue"])
def test_a_missing_table_is_a_gap(shop, table):
    shop.deploy()
    shop.store.run(f"DROP TABLE {table}")
    diagnosis = shop.diagnose()
    assert table in gaps(diagnosis), diagnosis.summary
    assert diagnosis.verdict != "healthy", diagnosis.summary
    assert blamed_tables(diagnosis) <= {table}


@pytest.mark.parametrize("setting", ["diagnosis_queries", "daily_probes"])
def test_a_spent_budget_is_a_gap_however_little_was_left_to_ask(shop, setting):
    shop.deploy()
    needed = shop.diagnose().cost.queries
    for budget in (0, needed - 1):
        if setting == "daily_probes":
            diagnosis = shop.diagnose(warehouse=shop.warehouse(daily_probes=budget))
        else:
            diagnosis = shop.diagnose(limits=Limits(diagnosis_queries=budget))
        assert diagnosis.verdict == "inconclusive", (budget, diagnosis.summary)
        assert any(setting in reason for reason in gaps(diagnosis).values())
        assert diagnosis.cost.queries <= budget


def test_a_refused_login_is_a_gap_without_the_password(make_shop):
    shop = make_shop("postgres", days=10, per_day=20)
    shop.deploy()
    snapshot, diagnosis = shop.investigate(warehouse=shop.wrong_login())
    assert diagnosis.verdict == "inconclusive", diagnosis.summary
    assert re.search("password|login", " ".join(gaps(diagnosis).values())), gaps(diagnosis)
    assert b"not-the-password" not in snapshot.encode()
