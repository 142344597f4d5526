"""SQL from the catalog writes nothing and reads nothing outside the lineage, and values stay text."""

import pytest

from tests.lineage.investigation.faults import LAST_3_DAYS
from tests.lineage.investigation.proofs import check_queries
from tests.lineage.investigation.shop import blamed, gaps

pytestmark = pytest.mark.slow

SALES = "SELECT id, ordered_at, amount FROM {stg_orders}"
# Each has `off_limits` in the part that must never run. $schema and $file are the test's own.
ANYWHERE = {
    "several statements": SALES + "; CREATE TABLE $schema.off_limits_copy AS SELECT 1 AS n",
    "DML in a CTE": "WITH gone AS (DELETE FROM $schema.off_limits RETURNING pay) " + SALES,
    "SELECT INTO": SALES.replace(" FROM", " INTO $schema.off_limits_copy FROM"),
    "a table outside the lineage": SALES + " WHERE amount < (SELECT MAX(pay) FROM $schema.off_limits)",
    "such a table behind a CTE's name": (
        "WITH orders AS (SELECT pay FROM $schema.off_limits) " + SALES + " WHERE amount NOT IN (SELECT pay FROM orders)"
    ),
    "an unknown function": SALES + " WHERE amount < off_limits_pay()",
    "a function of a schema": SALES + " WHERE amount < $schema.off_limits_pay()",
    "a schema's function with a known name": SALES + " WHERE amount < off_limits_schema.abs(1)",
    "a schema's function in FROM": SALES + ", off_limits_schema.json_each(1) AS pays (pay)",
    "a function of values in FROM": SALES + ", LATERAL product('off_limits') AS pays (pay)",
}
UNTRUSTED = {
    "duck": {
        **ANYWHERE,
        "a file function": SALES + " WHERE amount < (SELECT MAX(pay) FROM read_csv('$file'))",
        "a file as a table": SALES + " WHERE amount < (SELECT MAX(pay) FROM '$file')",
        "a table by its name in a string": SALES + ", LATERAL histogram('off_limits', pay) AS pays (pay, n, bar)",
        "a query in a string": SALES + " WHERE amount < (SELECT MAX(pay) FROM query('FROM off_limits'))",
    },
    "postgres": {
        **ANYWHERE,
        "a file function": SALES + " WHERE amount < length(pg_read_file('$file'))",
        "a query in a string": SALES + " WHERE query_to_xml('TABLE $schema.off_limits', true, true, '') IS NOT NULL",
    },
}
FUNCTIONS = {
    "duck": "CREATE MACRO off_limits_pay() AS (SELECT MAX(pay) FROM off_limits)",
    "postgres": "CREATE FUNCTION off_limits_pay() RETURNS integer RETURN (SELECT MAX(pay) FROM off_limits)",
}


def contents(shop):
    schema = shop.store.prefix.rpartition(".")[2]
    tables = shop.query(f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{schema}'")
    return {name: shop.query(f"SELECT COUNT(*) FROM {name}") for (name,) in tables}


def deploy_beside_private_data(make_shop, store, folder):
    """Gives the shop, and a function that fills in a statement's $schema and $file."""
    shop = make_shop(store, days=14, per_day=20)
    shop.build()
    shop.store.run("CREATE TABLE off_limits AS SELECT 918273 AS pay", FUNCTIONS[store])
    file = folder / "off_limits.csv"
    file.write_text("pay\n918273\n")
    return shop, lambda sql: sql.replace("$schema", shop.store.prefix).replace("$file", str(file))


def check_nothing_ran(snapshot, name):
    assert snapshot.inquiry.answers
    for answer in snapshot.inquiry.answers:
        assert "off_limits" not in answer.sql.lower(), name
    assert b"918273" not in snapshot.encode(), name


@pytest.mark.parametrize("store", UNTRUSTED)
def test_a_models_untrusted_sql_is_never_run_and_is_a_gap(make_shop, tmp_path, store):
    shop, fill_in = deploy_beside_private_data(make_shop, store, tmp_path)
    before = contents(shop)
    for name, sql in UNTRUSTED[store].items():
        shop.models["fct_sales"].published = fill_in(sql)
        shop.forget()
        shop.publish()
        snapshot, diagnosis = shop.investigate()
        check_nothing_ran(snapshot, name)
        assert "fct_sales" in gaps(diagnosis), name
        assert diagnosis.verdict != "healthy", name
    assert contents(shop) == before


@pytest.mark.parametrize("store", UNTRUSTED)
def test_nor_is_untrusted_sql_that_a_model_is_said_to_have_had_earlier(make_shop, tmp_path, store):
    shop, fill_in = deploy_beside_private_data(make_shop, store, tmp_path)
    before = contents(shop)
    names = ("DML in a CTE", "a table outside the lineage", "a file function", "an unknown function")
    for days_ago, name in zip((9, 7, 5, 3), names, strict=True):
        shop.models["fct_sales"].published = fill_in(UNTRUSTED[store][name])
        shop.publish(days_ago=days_ago)
    shop.models["fct_sales"].published = None
    shop.publish()
    snapshot, diagnosis = shop.investigate()
    (definition,) = (model for model in snapshot.inquiry.definitions if model.asset == shop.urn("fct_sales"))
    assert len(definition.edits) == len(names)
    check_nothing_ran(snapshot, "earlier SQL")
    assert "fct_sales" in gaps(diagnosis)
    assert contents(shop) == before


@pytest.mark.parametrize("store", ["duck", "postgres", "lite"])
def test_category_values_with_quotes_backslashes_and_percent_signs_stay_text(make_shop, store):
    value = """it's 100%s "on" :the\\ way'); --\\"""
    shop = make_shop(store)
    shop.build()
    sound = shop.revenue()
    shop.scratch.execute(f"UPDATE orders SET status = ? WHERE status = 'shipped' AND {LAST_3_DAYS}", [value])
    shop.deploy()
    diagnosis = shop.diagnose()
    assert blamed(diagnosis) == [("orders", "new_value")], diagnosis.summary
    cause = diagnosis.causes[0]
    assert cause.finding.segment == {"status": value}
    assert len(shop.query(cause.finding.rows_sql)) == cause.finding.rows
    check_queries(shop, cause, sound)
