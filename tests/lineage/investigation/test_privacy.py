"""No row's value leaves the warehouse, but a common value of a small category that is not sensitive."""

import re

import msgspec
import pytest

from lineage.signals.policy import DiagnosisPolicy, InvestigationPolicy, SignalPolicy
from tests.lineage.investigation.faults import FAULTS, LAST_3_DAYS, spoil
from tests.lineage.investigation.shop import Model, blamed_tables

pytestmark = pytest.mark.slow

# Every value that must stay in the warehouse has "private" in it, or is an id.
PERSONAL_COLUMNS = """
CREATE OR REPLACE TABLE orders AS
SELECT * REPLACE (8800000000 + (id - 7000000) * 1009 AS id, 'private-' || product_id AS product_id),
    'private' || roll(id, 'who', 900) || '@example.com' AS email,
    'private-town-' || roll(id, 'town', 60) AS town,
    ['private-faith-a', 'private-faith-b', 'private-faith-c'][roll(id, 'faith', 3) + 1] AS religion
FROM orders
"""
STAGING = "SELECT id, ordered_at, product_id, country, status, amount, email, town, religion AS segment FROM {orders}"
SALES = (
    "SELECT o.id, o.ordered_at, o.email, o.town, o.segment, p.category, o.amount "
    "FROM {stg_orders} AS o JOIN {dim_products} AS p ON p.id = o.product_id "
    "WHERE o.status IN ('paid', 'shipped') AND o.email LIKE '%@%' AND o.town LIKE '%town%' AND o.segment LIKE '%faith%'"
)
ROW_FAULTS = {
    "duplicates": f"INSERT INTO orders SELECT * FROM orders WHERE {LAST_3_DAYS}",
    "lost emails": f"UPDATE orders SET email = NULL WHERE {LAST_3_DAYS} AND country = 'DE'",
    "unmatched keys": f"UPDATE orders SET product_id = upper(product_id) WHERE {LAST_3_DAYS} AND country = 'DE'",
    "a new value among more than 50": f"UPDATE orders SET town = 'private-city' WHERE {LAST_3_DAYS} AND country = 'DE'",
    "a new sensitive value": f"UPDATE orders SET religion = 'private-none' WHERE {LAST_3_DAYS} AND religion LIKE '%a'",
    "a missing sensitive value": f"DELETE FROM orders WHERE {LAST_3_DAYS} AND religion LIKE '%a'",
    "rare new values": f"""
        UPDATE orders SET status = 'private-' || place % 40
        FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM orders WHERE status = 'shipped') AS shipped
        WHERE shipped.id = orders.id AND {LAST_3_DAYS}""",
}


@pytest.fixture
def personal(shop):
    shop.change(
        PERSONAL_COLUMNS,
        "UPDATE products SET id = 'private-' || id",
        "UPDATE orders SET status = 'private-status' WHERE id IN (SELECT id FROM orders ORDER BY id DESC LIMIT 4)",
    )
    shop.pii = {"orders": ["religion"]}
    shop.models["stg_orders"] = Model(STAGING, "view")
    shop.models["fct_sales"] = Model(SALES)
    return shop


def text_of(snapshot, diagnosis):
    return (snapshot.encode() + msgspec.json.encode(diagnosis)).decode()


def check_nothing_leaked(shop, snapshot, diagnosis):
    text = text_of(snapshot, diagnosis)
    assert re.findall(r".{0,60}private[-\d].{0,30}", text, re.IGNORECASE) == []
    ids = {str(id_) for (id_,) in shop.query("SELECT id FROM orders")}
    assert ids & set(re.findall(r"\b\d{10}\b", text)) == set()


@pytest.mark.parametrize("statement", ROW_FAULTS.values(), ids=ROW_FAULTS)
def test_a_fault_is_found_without_naming_a_rows_value(personal, statement):
    personal.change(statement)
    personal.deploy()
    snapshot, diagnosis = personal.investigate()
    check_nothing_leaked(personal, snapshot, diagnosis)
    assert blamed_tables(diagnosis) == {"orders"}, diagnosis.summary


def test_malformed_emails_are_not_quoted(personal):
    personal.change(f"UPDATE orders SET email = replace(email, '@', ' at ') WHERE {LAST_3_DAYS}")
    personal.deploy()
    snapshot, diagnosis = personal.investigate()
    check_nothing_leaked(personal, snapshot, diagnosis)
    assert diagnosis.verdict != "healthy", diagnosis.summary


@pytest.mark.parametrize("staging", ["has SQL", "has none"])
def test_a_sensitive_column_stays_so_in_a_table_that_renames_it(personal, staging):
    personal.models["stg_orders"] = Model(STAGING, published=None if staging == "has SQL" else "")
    personal.change(ROW_FAULTS["a missing sensitive value"])
    personal.deploy()
    personal.map_column("orders", "religion", "stg_orders", "segment")
    snapshot, diagnosis = personal.investigate("fct_sales", None)
    assert [edge.columns for edge in snapshot.column_edges] == [(("religion", "segment"),)]
    check_nothing_leaked(personal, snapshot, diagnosis)
    assert diagnosis.verdict != "healthy", diagnosis.summary


def test_a_failed_test_is_repeated_without_naming_the_values_that_fail_it(personal):
    personal.change(ROW_FAULTS["duplicates"])
    personal.deploy()
    personal.fail_test("fct_sales", "unique", column_name="id")
    personal.fail_test("stg_orders", "accepted_values", column_name="status", values="['paid', 'shipped', 'cancelled']")
    snapshot, diagnosis = personal.investigate("fct_sales", None)
    check_nothing_leaked(personal, snapshot, diagnosis)
    assert blamed_tables(diagnosis) == {"orders"}, diagnosis.summary


@pytest.mark.parametrize("store", ["duck", "postgres"])
def test_a_warehouses_error_does_not_quote_the_row_that_caused_it(make_shop, store):
    shop = make_shop(store, days=14, per_day=20)
    shop.change("UPDATE orders SET country = 'private-' || id")
    shop.models["fct_sales"].published = "SELECT ordered_at, CAST(country || id AS INTEGER) AS amount FROM {stg_orders}"
    shop.deploy()
    snapshot, diagnosis = shop.investigate()
    assert any(answer.failure for answer in snapshot.inquiry.answers)
    check_nothing_leaked(shop, snapshot, diagnosis)


@pytest.mark.parametrize("name", ["new value", "missing segment"])
def test_with_name_values_off_none_is_named_and_the_cause_is_still_found(shop, name):
    spoil(shop, name)
    policy = DiagnosisPolicy(signals=SignalPolicy(investigation=InvestigationPolicy(name_values=False)))
    snapshot, diagnosis = shop.investigate(policy=policy)
    # 'paid' and 'shipped' are in the model's own SQL.
    assert re.findall(r"\b(?:in_transit|cancelled|DE|FR|toys|garden)\b", text_of(snapshot, diagnosis)) == []
    (cause,) = diagnosis.causes
    assert (cause.asset, cause.finding.segment) == (shop.urn("orders"), {})
    assert cause.kind in FAULTS[name].kinds, diagnosis.summary
    assert shop.query(cause.finding.rows_sql)
