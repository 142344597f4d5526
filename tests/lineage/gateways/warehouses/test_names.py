"""From a URN to a warehouse entry, and to the physical table."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from lineage.core.snapshot import Asset
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for
from tests.lineage.gateways.warehouses.stores import probe_of, urn_of

ANY = WarehousePolicy(platform="sqlite", url="sqlite:///any.db")
TAXI = replace(ANY, instance="taxi")
DUCK = WarehousePolicy(platform="duckdb", url="duckdb:///shop.duckdb")


def entry_for(entries, platform, name, env="PROD"):
    found = warehouse_for(entries, Asset(urn_of(platform, name, env)))
    return found and found[0]


def test_the_most_specific_entry_wins_and_an_instance_is_whole_parts():
    assert entry_for([ANY, TAXI], "sqlite", "TAXI.main.trips") == TAXI
    assert entry_for([TAXI, ANY], "sqlite", "taxi_pipeline.main.trips") == ANY
    assert entry_for([TAXI, DUCK], "sqlite", "taxi_pipeline.main.trips") is None
    assert entry_for([ANY, replace(ANY, url="sqlite:///bus.db")], "sqlite", "bus.main.trips").url == "sqlite:///bus.db"


def test_an_entry_with_an_env_serves_only_that_env():
    dev = replace(ANY, env="dev")
    assert (entry_for([ANY, dev], "sqlite", "trips", "DEV"), entry_for([dev], "sqlite", "trips")) == (dev, None)


def test_an_alias_may_be_the_urn_that_matches():
    alias = urn_of("duckdb", "shop.main.orders")
    assert warehouse_for([DUCK], Asset(urn_of("dbt", "shop.main.orders"), aliases=(alias,))) == (DUCK, alias)


def test_a_dbt_urn_is_served_only_when_one_entry_can_be_meant():
    assert entry_for([DUCK, TAXI], "dbt", "mart.main.orders") == DUCK
    assert entry_for([DUCK, ANY], "dbt", "mart.main.orders") is None
    assert warehouse_for([DUCK], Asset(urn_of("snowflake", "a.b.c"), aliases=(urn_of("dbt", "a.b.c"),))) is None
    assert warehouse_for([DUCK], Asset("urn:li:dashboard:(duckdb,1)")) is None


def test_the_policy_loads_no_sql_library():
    code = "import sys, lineage.gateways.warehouses.policy; print({'sqlalchemy', 'sqlglot', 'duckdb'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "table", ["ORDERS", "Order Lines", 'a"; DROP TABLE x; --', "it's (new), 100%", "v1.2", "ÜBER", "{0}\\", "select"]
)
def test_a_lower_cased_urn_finds_the_table_whatever_its_name(store, table):
    quoted = '"' + table.replace('"', '""') + '"'
    store.fill(f"{quoted} TEXT", [("2026-03-01",)], table=quoted)
    probe = store.verified(table.lower(), rule={"distinct_columns": (table,)})
    assert (probe.rows, probe.time_column, probe.columns[0].distinct) == (1, table.casefold(), 1)


def test_names_of_one_to_four_parts_are_found(store):
    store.fill("id INTEGER", [(1,)])
    schema = store.prefix.partition(".")[2]
    for name in ("orders", f"{schema}.orders", f"shop.{schema}.orders"):
        assert probe_of(store.policy, name).rows == 1
        assert probe_of(replace(store.policy, instance="eu"), f"eu.{name}").rows == 1


def test_another_databases_table_of_the_same_name_is_not_read_unless_the_policy_says_so(store):
    store.fill("id INTEGER", [(1,)])
    name = f"shop_copy.{store.prefix.partition('.')[2]}.orders"
    assert "set `instance: shop_copy`" in probe_of(store.policy, name).failure
    assert probe_of(replace(store.policy, instance="shop_copy"), name).rows == 1
    assert "set `instance: us`" in probe_of(store.policy, f"us.{store.prefix}.orders").failure
    assert "has no table" in probe_of(store.policy, "shop.elsewhere.orders").failure


def test_a_view_is_probed_with_its_computed_columns(store):
    store.fill("id INTEGER, day DATE", [(1, "2026-03-01"), (2, "2026-03-01")])
    store.run("CREATE VIEW daily AS SELECT day, COUNT(*) AS n FROM orders GROUP BY day")
    probe = store.verified("daily")
    assert (probe.rows, probe.time_column, probe.columns[1].max) == (1, "day", 2)


def test_a_materialised_view_is_probed(postgres):
    postgres.run("CREATE MATERIALIZED VIEW orders AS SELECT 1 AS id")
    assert postgres.verified().rows == 1


def test_a_duckdb_schema_may_be_named_like_its_file(duck):
    duck.run("CREATE SCHEMA shop.shop", "CREATE TABLE shop.shop.orders AS SELECT 1 AS id")
    assert probe_of(duck.policy, "shop.shop.orders").rows == 1


def test_two_tables_that_differ_only_in_case_are_ambiguous_to_a_folded_name(postgres):
    postgres.fill("id INTEGER", [(1,)], table='"Orders"')
    postgres.fill("id INTEGER", [], table='"ORDERS"')
    assert "ambiguous" in postgres.probe("orders").failure
    assert postgres.probe("Orders").rows == 1
