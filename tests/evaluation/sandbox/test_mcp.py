"""The official MCP server, unmodified and in its own process."""

import json
import os
import sys
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client

from evaluation.sandbox import Sandbox
from lineage.core.privacy import NO_TELEMETRY
from tests.evaluation.sandbox.builders import column, dataset, present, reads, record, schema, stamp, stored
from tests.fixtures.catalog import sdl_dir

pytestmark = pytest.mark.slow

RAW = dataset("shop.raw_parcels")
ORDERS = dataset("shop.parcels", "snowflake")
QUERY = "urn:li:query:daily"
LATE = "urn:li:tag:late"
RUNBOOK = "urn:li:document:runbook"


def shop():
    mapping = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    mapping |= {"upstreams": [column(RAW, "grams")], "downstreams": [column(ORDERS, "weight")]}
    lineage = {**reads(ORDERS, RAW)["aspect"]["json"], "fineGrainedLineages": [mapping]}
    times = {"created": stamp(), "lastModified": stamp()}
    document = {"title": "Parcels runbook", "status": {"state": "PUBLISHED"}, "contents": {"text": "Ring the depot."}}
    return [
        *present(RAW, LATE),
        schema(ORDERS, "id"),
        schema(ORDERS, "id", "weight"),
        record(ORDERS, "upstreamLineage", lineage),
        record(ORDERS, "datasetProperties", {"name": "parcels", "description": "One row a parcel."}),
        record(QUERY, "queryProperties", {"statement": {"value": "select 1"}, "source": "SYSTEM", **times}),
        record(QUERY, "querySubjects", {"subjects": [{"entity": ORDERS}]}),
        record(RUNBOOK, "documentInfo", {**document, **times, "relatedAssets": [{"asset": ORDERS}]}),
    ]


@pytest.fixture(scope="module")
def catalog():
    with Sandbox(sdl_dir=sdl_dir()) as sandbox:
        sandbox.load_records(shop())
        yield sandbox


@pytest.fixture(scope="module")
def call(catalog, tmp_path_factory):
    home = tmp_path_factory.mktemp("mcp")
    gates = {"TOOLS_IS_MUTATION_ENABLED": "true", "TOOLS_IS_USER_ENABLED": "true"}
    env = {**os.environ, **NO_TELEMETRY, **gates, "DATAHUB_GMS_URL": catalog.url, "HOME": str(home)}
    server = StdioServerParameters(command=str(Path(sys.executable).with_name("mcp-server-datahub")), env=env)
    with (
        (home / "log").open("w") as log,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(stdio_client(server, errlog=log)) as streams,
        portal.wrap_async_context_manager(ClientSession(*streams)) as session,
    ):
        portal.call(session.initialize)

        def call_tool(name, **arguments):
            result = portal.call(session.call_tool, name, arguments)
            assert not result.isError, result.content
            return json.loads(result.content[0].text)

        yield call_tool


def urns(results):
    return [hit["entity"]["urn"] for hit in results.get("searchResults", ())]


def test_search_with_filters(call):
    assert urns(call("search", query="/q parcels", filter="entity_type = dataset")) == [ORDERS, RAW]
    assert urns(call("search", query="parcels", filter="platform = postgres AND env = PROD")) == [RAW]
    assert urns(call("search", query="parcels", filter="entity_type = dataset AND NOT platform = postgres")) == [ORDERS]


def test_entities_and_their_columns(call):
    found, absent = call("get_entities", urns=[ORDERS, dataset("absent")])
    assert (found["properties"]["description"], "error" in absent) == ("One row a parcel.", True)
    assert found["relatedDocuments"]["documents"][0]["urn"] == RUNBOOK
    assert call("list_schema_fields", urn=ORDERS, keywords=["weight"])["fields"][0]["fieldPath"] == "weight"


def test_lineage_by_table_and_by_column(call):
    assert urns(call("get_lineage", urn=ORDERS)["upstreams"]) == [RAW]
    (result,) = call("get_lineage", urn=ORDERS, column="weight")["upstreams"]["searchResults"]
    assert result["lineageColumns"] == ["grams"]
    assert call("get_lineage_paths_between", source_urn=RAW, target_urn=ORDERS)["pathCount"] == 1


def test_queries_history_and_identity(call):
    assert call("get_dataset_queries", urn=ORDERS)["queries"][0]["properties"]["statement"]["value"] == "select 1"
    (result,) = call("get_aspect_history", urns=[ORDERS], aspect_names=["schemaMetadata"])["results"]
    assert [len(version["value"]["fields"]) for version in (result["current"], *result["history"])] == [2, 1]
    assert "__datahub_system" in json.dumps(call("get_me"))


def test_documents_are_found_and_saved(call, catalog):
    assert urns(call("search_documents", query="runbook")) == [RUNBOOK]
    assert "Ring the depot" in json.dumps(call("grep_documents", urns=[RUNBOOK], pattern="depot"))
    saved = call("save_document", document_type="Analysis", title="Why", content="A strike.", related_assets=[ORDERS])
    assert saved["success"], saved
    assert stored(catalog, saved["urn"], "documentInfo")["value"]["contents"] == {"text": "A strike."}


def test_tags_are_added_and_removed(call, catalog):
    assert call("add_tags", tag_urns=[LATE], entity_urns=[ORDERS])["success"]
    assert stored(catalog, ORDERS, "globalTags")["value"] == {"tags": [{"tag": LATE}]}
    assert call("remove_tags", tag_urns=[LATE], entity_urns=[ORDERS])["success"]
    assert stored(catalog, ORDERS, "globalTags")["value"] == {"tags": []}


def test_every_kind_of_entity_in_the_showcase_can_be_read(call, catalog, test_data):
    catalog.load(test_data / "showcase-ecommerce")
    kinds = ("dataset", "chart", "dashboard", "dataJob", "dataFlow", "container", "domain", "dataProduct", "tag")
    found = [urns(call("search", filter=f"entity_type = {kind}", num_results=1))[0] for kind in kinds]
    assert [entity.get("error", entity["urn"]) for entity in call("get_entities", urns=found)] == found
    measures = dataset("b2fd91.datahub_order_entries.Geographic_Measures", "powerbi")
    assert call("get_lineage", urn=measures, max_hops=3, max_results=100)["upstreams"]["total"] == 71
