"""Only a dbt run that wrote production's table alerts, and only one that wrote all of it is proof."""

import json

import pytest
import yaml

from evaluation.estate.records import dataset_urn
from incidents.models import Alert, Delivery, GoodResult, Hold, Incident, SqlRecord
from incidents.recalls.services.builds import reported_rebuilds
from incidents.recalls.services.relations import is_in_other_schema, is_table
from lineage.core.times import DAY, moment
from tests.incidents.integrations.conftest import firing
from tests.incidents.integrations.dbt import artifacts as dbt
from tests.incidents.recalls.conftest import (
    BILLING,
    LEDGER,
    approvers,  # noqa: F401
    shop,  # noqa: F401
    tick,
)

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture
def repaired(shop):
    """A recall whose cause is clean, so that a rebuild would clear `billing`."""
    recall = shop.recall().contain()
    shop.repair()
    recall.ask("verify")
    assert "billing" in recall.holds()
    assert "orders" not in recall.holds()
    # Without a warehouse, only what dbt reports can clear it.
    del shop.policy["warehouses"], shop.policy["assets"]
    shop.write_policy()
    return recall


@pytest.fixture
def build(upload):
    def send(status="success", *, node=dbt.BILLING, run=dbt.run, adapter="duckdb", place=None, **flags):
        at = tick()
        manifest = dbt.manifest(invocation=str(at))
        manifest["metadata"]["adapter_type"] = adapter
        manifest["nodes"][node] |= place or {}
        upload(manifest=manifest, run_results=run(dbt.result(node, status, at), invocation=str(at), **flags))

    return send


@pytest.mark.parametrize(
    ("relation", "names", "same"),
    [
        ("SHOP.Marts.orders", ["shop.marts.orders"], True),
        ("shop.marts.orders", ["eu.shop.marts.orders"], True),
        ("marts.orders", ["eu.marts.orders"], True),
        ("awsdatacatalog.marts.orders", ["marts.orders"], True),
        ("shop.main.orders", ["shop.orders"], True),
        ("shop.dbt_ann.orders", ["shop.marts.orders"], False),
        ("shop.dev_marts.orders", ["marts.orders"], False),
        ("dev_shop.marts.orders", ["shop.marts.orders"], False),
        ("shop.marts.orders", ["dev_shop.marts.orders"], False),
        ("dev.marts.orders", ["marts.orders", "shop.marts.orders"], False),
    ],
)
def test_a_relation_is_the_asset_only_in_its_database_and_schema(relation, names, same):
    urns = list(map(dataset_urn, names))
    assert (is_table(relation, urns), is_in_other_schema(relation, urns)) == (same, not same)


@pytest.mark.parametrize(("relation", "name"), [("shop.raw.feed_v2", "shop.raw.feed"), ("shop.raw.feed", "feed")])
def test_a_name_that_leaves_doubt_is_no_proof_and_still_alerts(relation, name):
    assert not is_table(relation, [dataset_urn(name)])
    assert not is_in_other_schema(relation, [dataset_urn(name)])


def test_only_a_run_of_dbt_core_on_the_held_table_clears_it(repaired, build):
    def without_version(*results, **flags):
        artifact = dbt.run(*results, **flags)
        del artifact["metadata"]["dbt_version"]
        return artifact

    for other in (
        {"place": {"schema": "dbt_ann"}},
        {"place": {"database": "dev"}},
        {"place": {"alias": "billing_copy"}},
        {"target": "DEV"},
        {"adapter": "postgres"},
        {"run": dbt.fusion_run},
        {"run": without_version},
    ):
        build(**other)
        repaired.ask("verify")
        assert "billing" in repaired.holds(), other
    build(target="prod")
    assert repaired.hold(BILLING)["proof"]["method"] == "rebuild"
    build(node=dbt.LEDGER, run=dbt.fusion_run, full_refresh=True)
    assert repaired.holds() == ["ledger"]
    assert "must be probed" in Delivery.objects.latest("pk").result["notes"][0]


def test_a_run_proves_neither_of_two_held_namesakes(repaired, build):
    namesake = dataset_urn("us.shop.main.billing", "duckdb")
    Hold.objects.filter(asset=LEDGER).update(asset=namesake, urns=[namesake], dbt_id=dbt.BILLING)
    build()
    assert repaired.hold(BILLING)["state"] == "active"


@pytest.mark.parametrize("flags", [{"empty": True}, {"sample": {"start": "2026-01-01", "end": "2026-01-02"}}])
def test_a_partial_run_undoes_a_rebuild_and_datahubs_record_of_it(shop, repaired, build, flags):
    shop.ran(BILLING)
    build(**flags)
    repaired.ask("verify")
    assert "billing" in repaired.holds()
    build()
    assert "billing" not in repaired.holds()


def test_a_partial_run_during_an_earlier_hold_is_forgotten(repaired, build):
    build(empty=True)
    assert [rebuild.partial for rebuild in reported_rebuilds([BILLING])] == [True]
    Hold.objects.filter(asset=BILLING).update(created_at=moment(tick()))
    assert reported_rebuilds([BILLING]) == []


@pytest.mark.parametrize(("version", "held"), [("1.11.16", False), ("2025.3.1+abc", False), ("2.0.0-beta.1", True)])
def test_a_policy_that_vouches_for_a_tables_runs_does_not_cover_fusions(shop, repaired, version, held):
    shop.policy["assets"] = [{"match": "billing", "build": "full"}]
    shop.write_policy()
    properties = {"dbt_unique_id": dbt.BILLING, "materialization": "table", "manifest_version": version}
    shop.describe(lambda estate: estate.table("shop.main.billing", platform="dbt", properties=properties))
    shop.ran(BILLING, rows=None, written=False)
    repaired.ask("verify")
    assert ("billing" in repaired.holds()) == held


def test_a_run_that_only_datahub_knows_needs_the_table_to_show_it(shop, repaired):
    shop.ran(BILLING, rows=None, written=False)
    repaired.ask("verify")
    assert "headwater send dbt" in repaired.hold(BILLING)["action"]
    for rows in (None, 0, 3):
        shop.ran(BILLING, rows=rows)
        repaired.ask("verify")
        assert "billing" in repaired.holds(), rows
    shop.ran(BILLING)
    repaired.ask("verify")
    assert "left 20 rows" in repaired.hold(BILLING)["proof"]["evidence"][0]["summary"]


@pytest.mark.parametrize(("kept", "state"), [(0, "active"), (3, "active"), (20, "cleared")])
def test_a_warehouse_is_asked_for_the_rows_that_such_a_run_left(shop, kept, state):
    shop.describe(lambda estate: estate.profile(BILLING, tick() - 2 * DAY, 20))
    recall = shop.recall().contain()
    shop.repair()
    recall.ask("verify")
    shop.sql(f"CREATE OR REPLACE TABLE billing AS SELECT id, amount FROM orders LIMIT {kept}")
    shop.ran(BILLING, rows=None)
    recall.ask("verify")
    assert recall.hold(BILLING)["state"] == state


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ('"shop"."main"."orders"', True),
        ('(select * from "shop"."main"."orders" where false limit 0)', False),
        ("(select * from `shop`.`main`.`orders` where at >= '2026-01-01' and at < '2026-01-02') _dbt_et", False),
    ],
)
def test_fusions_sql_is_kept_unless_it_reads_only_part_of_a_parent(build, source, kept):
    code = {"raw_code": "select id from {{ ref('orders') }}", "compiled_code": f"select id from {source}"}
    build(run=dbt.fusion_run, place=code)
    assert SqlRecord.objects.exists() == kept


def test_a_development_target_opens_and_ends_nothing_unless_the_policy_says_it_is_production(build, set_sources):
    build("error", target="ci")
    build(target="dev")
    assert not Alert.objects.exists()
    assert not GoodResult.objects.exists()
    assert "development_targets" in Delivery.objects.latest("pk").result["notes"][0]
    set_sources(dbt={"development_targets": ["sandbox"]})
    build("error", target="sandbox")
    build("error", target="dev")
    assert [alert.labels["target"] for alert in firing()] == ["dev"]


@pytest.mark.parametrize("place", [{"schema": "dbt_ann"}, {"database": "dev"}])
def test_a_failure_in_a_developers_schema_neither_opens_nor_joins_an_incident(shop, build, place):
    build("error", place=place)
    assert not Incident.objects.exists()
    build("error")
    build("error", place=place)
    assert [(alert.state, alert.urn) for alert in firing()] == [("ignored", ""), ("grouped", BILLING), ("ignored", "")]
    assert "development run" in firing()[0].problem
    assert "shop.main.billing" in firing()[0].problem


def test_a_rule_that_names_the_asset_overrules_the_schema(shop, build):
    rules = [{"when": {"table": r"\.blue\."}, "asset": "shop.main.billing"}]
    (shop.folder / "headwater.yaml").write_text(yaml.safe_dump({"routing": {"rules": rules}}))
    build("error", place={"schema": "blue"})
    assert [alert.urn for alert in firing()] == [BILLING]


def test_jaffle_shops_failed_run_opens_nothing_from_another_schema(desk, upload, test_data):
    desk.catalog.load(test_data / "jaffle-shop/broken.json")
    files = {path.stem: json.loads(path.read_text()) for path in (test_data / "jaffle-shop/failed-run").iterdir()}
    del files["sources"]
    for node in files["manifest"]["nodes"].values():
        node["schema"] = "dbt_ann"
    for result in files["run_results"]["results"]:
        result["relation_name"] = result["relation_name"] and result["relation_name"].replace('"main"', '"dbt_ann"')
    upload(**files)
    assert [alert.state for alert in firing()] == ["ignored", "ignored"]
    assert Incident.objects.count() == 0
