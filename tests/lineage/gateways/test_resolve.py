from urllib.parse import quote

import pytest

from lineage.core.errors import AssetAmbiguous, AssetUnknown, InvalidInput
from lineage.core.urns import name_of, page_url
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.search.selections import list_assets
from lineage.gateways.datahub.search.spellings import spellings
from lineage.gateways.datahub.search.suggestions import suggest
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.trust.selection import Selection
from tests.evaluation.sandbox.builders import ask, record

ODD_NAMES = ["a,b", "two words", "f(x)", 'it\'s "quoted"', "注文", "a/b?c#d", "100%", "<script>", "a*b", "back\\slash"]


def test_every_way_to_name_an_asset_leads_to_it(site):
    table, node = site.estate.dbt_model(f"{site.db}.marts.orders")
    site.estate.table(f"{site.db}.marts.stg_orders")
    job = site.estate.job(f"{site.db}_dag", "group.load")
    site.estate.job(f"{site.db}_other", "group.load")
    site.publish()
    assert site.resolve(table).note == ""
    for given in (
        f"  {table}\n",
        quote(table, safe=""),
        f"http://datahub.example.com:9002/dataset/{table}/Columns?is_lineage_mode=false",
        page_url("https://datahub.example.com", table) + "/",
        f"{site.db}.marts.orders",
        f'"{site.db}"."marts"."orders"',
        f"model.{site.db}.orders",
        node,
    ):
        assert site.snapshot(given).root == table, given
    assert site.resolve(f"{site.db}_dag.group.load").urn == job


def test_another_letter_case_is_resolved_and_said_to_be(site):
    urn = site.estate.table(f"{site.db}.orders")
    site.publish()
    for given in (f"{site.db}.orders".upper(), urn.upper(), urn.replace("orders", "ORDERS"), urn.lower()):
        resolved = site.resolve(given)
        assert (resolved.urn, "ignoring letter case" in resolved.note) == (urn, True)


def test_the_exact_text_wins_over_its_other_readings(site):
    literal = site.estate.table(f"{site.db}.f%28x%29")
    raw = literal.replace("%28x%29", "(x)")
    site.estate.add(raw, "status", {"removed": False})
    lower = site.estate.table(f"{site.db}.t")
    upper = site.estate.table(f"{site.db}.T")
    site.publish()
    assert [site.resolve(urn).urn for urn in (literal, raw, quote(literal, safe=""))] == [literal, raw, literal]
    assert [site.resolve(f"{site.db}.{name}").urn for name in ("f%28x%29", "t", "T")] == [literal, lower, upper]


def test_names_with_any_characters_round_trip(site):
    urns = {name: site.estate.table(f"{site.db}.{name}") for name in ODD_NAMES}
    site.publish()
    for name, urn in urns.items():
        typed = f"urn:li:dataset:(urn:li:dataPlatform:snowflake,{site.db}.{name},PROD)"
        for given in (f"{site.db}.{name}", urn, typed, page_url("http://datahub.example.com", urn)):
            assert site.resolve(given).urn == urn, given
        assert name_of(urn) == f"{site.db}.{name}"


def test_an_ambiguous_name_lists_what_to_type(site):
    urns = [site.estate.table(f"{site.db}.orders", platform=platform) for platform in ("postgres", "snowflake")]
    site.publish()
    with pytest.raises(AssetAmbiguous) as caught:
        site.resolve(f"{site.db}.orders")
    assert list(caught.value.candidates) == urns
    assert all(urn in str(caught.value) for urn in urns)


def test_an_unknown_name_suggests_the_nearest(site):
    urn = site.estate.table(f"shop.{site.db}_orders")
    site.publish()
    for given in (f"{site.db}_ordres", urn.replace("orders", "ordres")):
        with pytest.raises(AssetUnknown, match="Did you mean") as caught:
            site.resolve(given)
        assert urn in str(caught.value)


def test_a_deleted_asset_is_said_to_be(site):
    urn = site.estate.table(f"{site.db}.orders")
    site.estate.add(urn, "status", {"removed": True})
    site.publish()
    with pytest.raises(AssetUnknown, match="deleted"):
        site.resolve(urn)


@pytest.mark.parametrize(
    "given",
    [
        "",
        " ",
        "urn:",
        "urn:li:dataset:(",
        "urn:li:dataset:(a,b)",
        "urn:li:dataset:x",
        "urn:li:tag:PII",
        "a\0b",
        "x" * 3000,
        "https://datahub.example.com/search",
        "urn:li:dataset:(urn:li:dataPlatform:a,b,PROD))",
        "urn:li:dataJob:(a,b)",
    ],
)
def test_a_malformed_name_is_refused_without_a_catalog(given):
    with pytest.raises(InvalidInput, match=r"Name |looks like"):
        spellings(given)


def test_model_versions_that_are_not_the_latest_are_found(catalog):
    versions = [f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,fraud_{number},PROD)" for number in (1, 2, 3)]
    for number, urn in enumerate(versions, 1):
        # As DataHub's MLflow source writes them. The server decides which is the latest.
        properties = {
            "version": {"versionTag": str(number)},
            "versionSet": "urn:li:versionSet:(fraud,mlModel)",
            "sortId": str(number).zfill(10),
        }
        catalog.load_records([record(urn, "versionProperties", properties)])
    by_default = ask(catalog, queries.SEARCH, input={"types": ["MLMODEL"], "query": "*"})
    assert by_default["searchResults"] == [{"entity": {"urn": versions[-1]}}]

    with Catalog(CatalogSettings(url=catalog.url)) as reader:
        assert resolve(reader, "fraud_1").urn == versions[0]
        assert sorted(asset.urn for asset in suggest(reader, "fraud", 10)) == versions
        assert list_assets(reader, Selection(query="fraud"), 10) == versions
