"""Finding tables on Snowflake."""

import pytest

from lineage.core.limits import Limits
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.snowflake import SnowflakeSession
from lineage.gateways.warehouses.tables import find_tables, table_sizes
from tests.lineage.gateways.warehouses.stores import probe_of

pytestmark = pytest.mark.slow


@pytest.fixture
def orders(snowflake):
    snowflake.run("CREATE SCHEMA shop.sales")
    snowflake.run("CREATE TABLE shop.sales.orders (id NUMBER(38, 0), price NUMBER(9, 2))")
    snowflake.run("CREATE VIEW shop.sales.paid AS SELECT id FROM shop.sales.orders")


def test_tables_and_views_are_described_without_the_information_schema(snowflake, orders, monkeypatch):
    sent = []
    execute = SnowflakeSession._execute
    monkeypatch.setattr(SnowflakeSession, "_execute", lambda session, sql: sent.append(sql) or execute(session, sql))
    with Prober(Limits()) as prober, prober.session(snowflake.policy) as session:
        table, view = find_tables(session, ["shop.sales.orders", "shop.sales.paid"]).values()
        assert view.quoted not in table_sizes(session, [table, view])
    assert [(column.name, column.is_whole) for column in table.columns.values()] == [("id", True), ("price", False)]
    assert (view.quoted, list(view.columns)) == ('"SHOP"."SALES"."PAID"', ["id"])
    assert {sql.split("*/ ")[1].split()[0] for sql in sent} == {"SHOW", "DESCRIBE"}


@pytest.mark.parametrize("name", ["SHOP.SALES.ORDERS", "sales.orders", "orders"])
def test_a_short_name_is_looked_up_in_the_urls_database(snowflake, orders, name):
    assert probe_of(snowflake.policy, name).sql.table == '"SHOP"."SALES"."ORDERS"'


@pytest.mark.parametrize("name", ["other.sales.orders", "shop.other.orders", "shop.sales.it's"])
def test_a_table_elsewhere_is_not_taken_for_it(snowflake, orders, name):
    assert "has no table" in probe_of(snowflake.policy, name).failure
