"""dbt's semantic models and metrics have no rows."""

import pytest

from evaluation.estate.records import dataset_urn
from lineage.core.errors import AssetAmbiguous
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.search.resolve_many import resolve_many
from lineage.gateways.datahub.settings import CatalogSettings
from tests.incidents.recalls.conftest import BILLING, COLUMNS, LEDGER

pytestmark = pytest.mark.slow


def semantic(estate, name, dbt_id, parent):
    properties = {"dbt_unique_id": dbt_id, "node_type": dbt_id.partition(".")[0]}
    urn = estate.table(name, [parent], platform="dbt", columns=COLUMNS, properties=properties)
    estate.add(urn, "subTypes", {"typeNames": ["Semantic Model"]})
    return urn


def with_ghost(estate, name, parent):
    """DataHub 1.6's connector names it like a table, and links it to a table that does not exist."""
    node = semantic(estate, f"shop.main.{name}", f"semantic_model.shop.{name}", parent)
    estate.lineage(dataset_urn(f"shop.main.{name}", "duckdb"), [node], kind="COPY")


def rebuild_billing(shop):
    recall = shop.recall().contain()
    held = recall.holds()
    shop.repair()
    recall.ask("verify")
    shop.sql("CREATE OR REPLACE TABLE billing AS SELECT id, amount FROM orders")
    shop.ran(BILLING)
    recall.ask("verify")
    return held, recall


def test_they_clear_with_their_parents_and_power_bis_semantic_model_does_not(shop):
    def build(estate):
        bills = semantic(estate, "semantic_model.shop.bills", "semantic_model.shop.bills", BILLING)
        semantic(estate, "metric.shop.total", "metric.shop.total", bills)
        with_ghost(estate, "invoices", BILLING)
        estate.dbt_model("shop.main.sv", [BILLING], platform="duckdb", properties={"materialization": "semantic_view"})
        semantic(estate, "semantic_model.shop.entries", "semantic_model.shop.entries", LEDGER)
        imported = estate.table("finance.imported", [BILLING], platform="powerbi")
        estate.add(imported, "subTypes", {"typeNames": ["Semantic Model"]})

    shop.describe(build)
    held, recall = rebuild_billing(shop)
    assert {"bills", "total", "invoices", "sv"} <= set(held)
    assert recall.holds() == ["entries", "imported", "ledger"]


@pytest.mark.parametrize("parent", [LEDGER, BILLING])
def test_a_table_whose_dbt_entity_a_semantic_model_overwrote_keeps_its_hold(shop, parent):
    def build(estate):
        node = semantic(estate, "shop.main.ledger", "semantic_model.shop.ledger", parent)
        estate.lineage(LEDGER, [node, BILLING], kind="COPY")

    shop.describe(build)
    _, recall = rebuild_billing(shop)
    assert recall.holds() == ["ledger"]


def test_a_name_that_it_shares_with_a_table_means_the_table(shop):
    def build(estate):
        semantic(estate, "semantic_model.shop.ledger", "semantic_model.shop.ledger", LEDGER)
        estate.table("shop.archive.ledger", platform="duckdb")
        semantic(estate, "semantic_model.shop.bills", "semantic_model.shop.bills", BILLING)
        semantic(estate, "metric.shop.billing", "metric.shop.billing", BILLING)
        return semantic(estate, "semantic_model.shop.billing", "semantic_model.shop.billing", BILLING)

    node = shop.describe(build)
    with Catalog(CatalogSettings(shop.desk.catalog.url)) as catalog:
        assert resolve(catalog, "billing").urn == BILLING
        assert resolve(catalog, "semantic_model.shop.billing").urn == node
        found = resolve_many(catalog, ["billing", "bills", "ledger"])
    assert (found["billing"], found["bills"]) == (BILLING, dataset_urn("semantic_model.shop.bills", "dbt"))
    assert isinstance(found["ledger"], AssetAmbiguous)
    assert list(found["ledger"].candidates) == [dataset_urn("shop.archive.ledger", "duckdb"), LEDGER]
