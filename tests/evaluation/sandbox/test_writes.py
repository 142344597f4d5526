"""Writes by the SDK's emitter, over Rest.li and OpenAPI, and reading them back."""

import pytest
import requests
from datahub.configuration.common import OperationalError
from datahub.emitter.mcp import MetadataChangeProposalWrapper as Proposal
from datahub.emitter.rest_emitter import EmitMode, TraceValidationError
from datahub.metadata import schema_classes as models

from tests.evaluation.sandbox.builders import (
    NOW,
    ask,
    dataset,
    incident_info,
    present,
    read,
    reads,
    record,
    stamp,
    stored,
    upsert,
)

ORDERS = dataset("shop.orders")
INCIDENT = "urn:li:incident:late"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"


def described(text, urn=ORDERS, **options):
    return Proposal(entityUrn=urn, aspect=models.DatasetPropertiesClass(description=text), **options)


def description(graph, version=0, urn=ORDERS):
    found = graph.get_aspect(urn, models.DatasetPropertiesClass, version)
    return found and found.description


def incident_on(asset):
    return Proposal(entityUrn=INCIDENT, aspect=models.IncidentInfoClass.from_obj(incident_info(asset)))


@pytest.mark.parametrize("name", ["shop.orders", "a b/c%28x%29%2C'q\"", "売上.Ünï", "a+b&c"])
def test_names_and_text_survive_a_round_trip(graph, name):
    urn = dataset(name)
    graph.emit_mcps([described(f"{name} \\n é 😀", urn)])
    assert graph.exists(urn)
    assert description(graph, urn=urn) == f"{name} \\n é 😀"
    assert graph.get_entities("dataset", [urn], ["datasetKey"])[urn]["datasetKey"][0].name == name


def test_the_sdk_garbles_a_urn_beyond_ascii_when_it_sends_one_proposal_over_restli(graph):
    graph.emit(described("text", dataset("bücher")))
    assert graph.exists(dataset("bücher" if graph._openapi_ingestion else "b\\u00fccher"))


def test_first_write_adds_the_key_and_default_aspects_but_creates_nothing_it_refers_to(catalog):
    catalog.load_records(
        [reads(ORDERS, dataset("raw")), record(ORDERS, "globalTags", {"tags": [{"tag": "urn:li:tag:x"}]})]
    )
    assert stored(catalog, ORDERS, "datasetKey")["value"]["name"] == "shop.orders"
    assert stored(catalog, ORDERS, "dataPlatformInstance")["value"] == {"platform": "urn:li:dataPlatform:postgres"}
    assert stored(catalog, ORDERS, "browsePathsV2")["value"] == {"path": [{"id": "shop"}]}
    assert stored(catalog, dataset("raw"), "datasetKey") is None
    assert stored(catalog, "urn:li:tag:x", "tagKey") is None


def test_twenty_versions_are_kept(catalog, graph):
    graph.emit_mcps([described(f"v{number}") for number in range(1, 26)])
    assert [description(graph, version) for version in (0, 5, 6, 24, -1)] == ["v25", None, "v6", "v24", "v24"]
    # Only OpenAPI finds the current version by its number.
    assert description(graph, 25) is None
    assert stored(catalog, ORDERS, "datasetProperties", 25)["value"]["description"] == "v25"
    assert stored(catalog, ORDERS, "datasetProperties", 6)["systemMetadata"]["version"] == "6"


def test_an_unchanged_aspect_gets_no_version_but_is_observed_again(catalog, graph, clock):
    for run, observed in (("first", 1000), ("second", 2000)):
        graph.emit(described("same", systemMetadata=models.SystemMetadataClass(runId=run, lastObserved=observed)))
        clock.seconds += 60
    aspect = stored(catalog, ORDERS, "datasetProperties")
    system = aspect["systemMetadata"]
    assert [system[key] for key in ("version", "lastObserved", "runId", "lastRunId")] == ["1", 2000, "second", "first"]
    assert aspect["auditStamp"]["time"] == NOW


def test_last_ingested_needs_a_run_id_and_moves_when_an_ingested_aspect_is_edited(catalog):
    catalog.load_records([record(ORDERS, "status", {"removed": False}, lastObserved=1000)])
    assert read(catalog, ORDERS, "lastIngested") == {"lastIngested": None}
    catalog.load_records([record(ORDERS, "globalTags", {"tags": []}, lastObserved=2000, runId="nightly")])
    assert read(catalog, ORDERS, "lastIngested") == {"lastIngested": 2000}
    upsert(catalog, ORDERS, "globalTags", {"tags": [{"tag": "urn:li:tag:x"}]})
    assert read(catalog, ORDERS, "lastIngested") == {"lastIngested": NOW}


def test_a_stale_version_is_refused_with_412_over_openapi_and_422_over_restli(graph):
    graph.emit(described("one", headers={"If-Version-Match": "-1"}))
    graph.emit(described("two", headers={"If-Version-Match": "1"}))
    for stale in ("-1", "1"):
        with pytest.raises(OperationalError, match="actual version 2") as refusal:
            graph.emit(described("three", headers={"If-Version-Match": stale}))
        assert refusal.value.__cause__.response.status_code == (412 if graph._openapi_ingestion else 422)
    assert description(graph) == "two"


@pytest.mark.parametrize("change", ["CREATE", "CREATE_ENTITY"])
def test_create_refuses_what_exists_except_over_openapi(graph, change):
    graph.emit(described("one", changeType=change))
    if graph._openapi_ingestion:
        graph.emit(described("two", changeType=change))
        assert description(graph) == "two"
        return
    with pytest.raises(OperationalError, match="already exists"):
        graph.emit(described("two", changeType=change))
    graph.emit(described("two", changeType=change, headers={"If-None-Match": "*"}))
    assert description(graph) == "one"


def test_one_bad_proposal_fails_its_whole_batch(graph):
    other = dataset("other")
    with pytest.raises(OperationalError):
        graph.emit_mcps([described("fine", other), described("stale", headers={"If-Version-Match": "7"})])
    assert not graph.exists(other)


def test_an_incident_on_a_model_is_refused_although_the_sdk_allows_it(graph):
    with pytest.raises(OperationalError, match="not a valid destination"):
        graph.emit(incident_on(MODEL))
    assert not graph.exists(INCIDENT)


def test_an_asynchronous_refusal_shows_only_in_its_trace(graph):
    graph.emit_mcp(incident_on(MODEL), emit_mode=EmitMode.ASYNC)
    if graph._openapi_ingestion:
        with pytest.raises(TraceValidationError):
            graph.emit_mcp(incident_on(MODEL), emit_mode=EmitMode.ASYNC_WAIT)
    assert not graph.exists(INCIDENT)
    graph.emit_mcp(incident_on(ORDERS), emit_mode=EmitMode.ASYNC_WAIT)
    assert graph.exists(INCIDENT)


@pytest.mark.parametrize(
    ("urn", "aspect", "value", "message"),
    [
        (ORDERS, "status", {"removed": "no"}, "$.removed"),
        (ORDERS, "datasetProperties", {"description": None}, "$.description"),
        (ORDERS, "upstreamLineage", {"upstreams": [{"dataset": ORDERS}]}, "missing required field `type`"),
        (ORDERS, "upstreamLineage", {"upstreams": [{"dataset": MODEL, "type": "COPY"}]}, "DatasetUrn"),
        (ORDERS, "globalTags", {"tags": [{"tag": "PII"}]}, "Invalid urn"),
        (ORDERS, "usageFeatures", {}, "Unknown aspect"),
        (MODEL, "incidentsSummary", {}, "Unknown aspect"),
        (dataset("a,b"), "status", {}, "needs the parts"),
        (dataset("a(b"), "status", {}, "Invalid urn"),
        (dataset("é" * 90), "status", {}, "longer than 512"),
        (ORDERS.replace("PROD", "prod"), "status", {}, "Invalid urn"),
        ("urn:li:metric:revenue", "status", {}, "Failed to find entity"),
    ],
)
def test_invalid_writes_get_400_and_store_nothing(catalog, urn, aspect, value, message):
    response = upsert(catalog, urn, aspect, value)
    assert response.status_code == 400
    assert message in response.text
    assert ask(catalog, '{ searchAcrossEntities(input: {query: "*"}) { total } }') == {"total": 0}


def test_fields_newer_than_the_server_are_dropped_silently(catalog):
    custom = {"type": "Null check", "entity": ORDERS, "nativeType": "not_null"}
    upsert(catalog, "urn:li:assertion:a", "assertionInfo", {"type": "CUSTOM", "customAssertion": custom, "typo": 1})
    kept = {"type": "CUSTOM", "customAssertion": {"type": "Null check", "entity": ORDERS}}
    assert stored(catalog, "urn:li:assertion:a", "assertionInfo")["value"] == kept


def test_a_soft_deleted_entity_still_exists_and_a_hard_deleted_one_does_not(graph):
    graph.emit(described("text"))
    graph.soft_delete_entity(ORDERS)
    assert graph.exists(ORDERS)
    assert graph.get_aspect(ORDERS, models.StatusClass).removed
    graph.emit(Proposal(entityUrn=ORDERS, entityType="dataset", aspectName="datasetKey", changeType="DELETE"))
    assert not graph.exists(ORDERS)
    assert description(graph) is None


def test_a_snapshot_can_be_emitted(graph):
    snapshot = models.DatasetSnapshotClass(urn=ORDERS, aspects=[models.DatasetPropertiesClass(description="old way")])
    graph.emit(models.MetadataChangeEventClass(proposedSnapshot=snapshot))
    assert description(graph) == "old way"


def test_batch_get_leaves_out_entities_without_the_aspect(catalog, graph):
    catalog.load_records([*present(dataset("bare")), record(ORDERS, "datasetProperties", {"name": "Orders"})])
    found = graph.get_entities("dataset", [ORDERS, dataset("bare"), dataset("absent")], ["datasetProperties"], True)
    assert list(found) == [ORDERS]
    assert found[ORDERS]["datasetProperties"][1].version == "1"


def test_timeseries_come_newest_first_and_one_identity_holds_one_event(graph):
    for time, rows, message in ((1, 10, None), (3, 30, None), (2, 20, None), (3, 31, None), (2, 21, "again")):
        profile = models.DatasetProfileClass(timestampMillis=time, rowCount=rows, messageId=message)
        graph.emit(Proposal(entityUrn=ORDERS, aspect=profile))
    assert [p.rowCount for p in graph.get_timeseries_values(ORDERS, models.DatasetProfileClass, {}, 3)] == [31, 20, 21]
    assert graph.get_latest_timeseries_value(ORDERS, models.DatasetProfileClass, {"messageId": "again"}).rowCount == 21
    assert graph.hard_delete_entity(ORDERS)[1] == 4


def test_structured_properties_are_checked_against_their_definitions(catalog):
    grade = "urn:li:structuredProperty:grade"
    unknown = "urn:li:structuredProperty:unknown"
    definition = {
        "qualifiedName": "grade",
        "valueType": "urn:li:dataType:datahub.string",
        "entityTypes": ["urn:li:entityType:datahub.dataset"],
        "allowedValues": [{"value": {"string": "A"}}, {"value": {"string": "B"}}],
        "created": stamp(),
    }

    def assign(*pairs):
        assignments = [{"propertyUrn": name, "values": values} for name, values in pairs]
        return upsert(catalog, ORDERS, "structuredProperties", {"properties": assignments}).status_code

    assert upsert(catalog, grade, "propertyDefinition", definition).ok
    for wrong in ([{"string": "Z"}], [{"double": 1}], [{"string": "A"}, {"string": "B"}], [{}]):
        assert assign((grade, wrong)) == 400
    assert assign((unknown, [{"string": "A"}])) == 400
    assert assign((unknown, [{"string": "A"}]), (grade, [{"string": "A"}])) == 200
    assert [p["propertyUrn"] for p in stored(catalog, ORDERS, "structuredProperties")["value"]["properties"]] == [grade]
    narrower = {**definition, "allowedValues": definition["allowedValues"][:1]}
    assert "Cannot restrict" in upsert(catalog, grade, "propertyDefinition", narrower).text
    for wrong, why in [
        ({"version": "2"}, "Invalid version"),
        ({"typeQualifier": {"allowedTypes": ["urn:li:entityType:dataset"]}}, "allowedType that does not exist"),
        ({"entityTypes": ["urn:li:entityType:datahub.mlmodel"]}, "Urn does not exist"),
    ]:
        assert why in upsert(catalog, grade, "propertyDefinition", definition | wrong).text
    assert upsert(catalog, grade, "status", {"removed": True}).ok
    assert "soft deleted" in upsert(catalog, grade, "propertyDefinition", definition).text


@pytest.mark.parametrize(
    "path",
    [
        "/api/graphql",
        "/aspects?action=ingestProposal",
        "/aspects?action=ingestProposalBatch",
        "/aspects?action=getTimeseriesAspectValues",
        "/entities?action=ingest",
        "/entities?action=delete",
        "/openapi/v3/entity/dataset",
        "/openapi/v3/entity/dataset/batchGet",
    ],
)
def test_malformed_bodies_get_400(catalog, path):
    for body in (b"", b"{", b"\xff", b"7", b"{}", b"[7]", b'[{"urn": 7}]', b"[" * 100_000):
        assert requests.post(catalog.url + path, data=body, timeout=30).status_code == 400, body[:20]


def test_a_route_that_is_not_served_gets_404_and_counts_as_a_write(catalog):
    assert requests.post(f"{catalog.url}/runs?action=rollback", json={}, timeout=30).status_code == 404
    assert [write.path for write in catalog.writes] == ["/runs?action=rollback"]
