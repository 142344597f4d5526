"""PATCH, as the SDK's builders send it."""

import pytest
import requests
from datahub.metadata import schema_classes as models
from datahub.specific.datajob import DataJobPatchBuilder
from datahub.specific.dataset import DatasetPatchBuilder

from tests.evaluation.sandbox.builders import ACTOR, column, dataset, record, stored

ORDERS = dataset("shop/orders~1")
RAW = dataset("raw")
PII = "urn:li:tag:PII"
LATE = "urn:li:tag:late"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"


def patch(catalog, urn, aspect, operations, headers=None, **options):
    body = [{"urn": urn, aspect: {"value": {"patch": operations, **options}, "headers": headers}}]
    return requests.patch(f"{catalog.url}/openapi/v3/entity/any?async=false", json=body, timeout=30)


def test_adding_and_removing_a_tag_keeps_the_others(catalog, graph):
    theirs = {"tag": PII, "attribution": {"time": 1, "actor": ACTOR, "source": "urn:li:dataHubAction:scan"}}
    catalog.load_records([record(ORDERS, "globalTags", {"tags": [theirs]})])
    for _ in range(2):
        graph.emit_mcps(DatasetPatchBuilder(ORDERS).add_tag(models.TagAssociationClass(LATE)).build())
        assert stored(catalog, ORDERS, "globalTags")["value"]["tags"] == [theirs, {"tag": LATE}]
    for _ in range(2):
        graph.emit_mcps(DatasetPatchBuilder(ORDERS).remove_tag(LATE).build())
        assert stored(catalog, ORDERS, "globalTags")["value"]["tags"] == [theirs]
    assert stored(catalog, ORDERS, "globalTags")["systemMetadata"]["version"] == "3"


def test_the_dataset_builder_starts_from_the_templates(catalog, graph):
    mapping = models.FineGrainedLineageClass(
        "FIELD_SET", "FIELD", upstreams=[column(RAW, "a"), column(RAW, "b")], downstreams=[column(ORDERS, "c")]
    )
    builder = (
        DatasetPatchBuilder(ORDERS)
        .add_upstream_lineage(models.UpstreamClass(RAW, "COPY"))
        .add_fine_grained_lineage(mapping)
        .add_owner(models.OwnerClass(ACTOR, "DATA_STEWARD"))
        .add_term(models.GlossaryTermAssociationClass("urn:li:glossaryTerm:money"))
        .add_custom_property("team", "shop")
    )
    builder.for_field("c").add_tag(models.TagAssociationClass(PII))
    graph.emit_mcps(builder.build())

    lineage = graph.get_aspect(ORDERS, models.UpstreamLineageClass)
    assert [upstream.dataset for upstream in lineage.upstreams] == [RAW]
    assert [(m.upstreams, m.downstreams) for m in lineage.fineGrainedLineages] == [
        (mapping.upstreams, mapping.downstreams)
    ]
    assert graph.get_ownership(ORDERS).ownerTypes == {"urn:li:ownershipType:__system__data_steward": [ACTOR]}
    assert [term.urn for term in graph.get_glossary_terms(ORDERS).terms] == ["urn:li:glossaryTerm:money"]
    assert graph.get_dataset_properties(ORDERS).customProperties == {"team": "shop"}
    (edited,) = stored(catalog, ORDERS, "editableSchemaMetadata")["value"]["editableSchemaFieldInfo"]
    assert edited == {"fieldPath": "c", "globalTags": {"tags": [{"tag": PII}]}}


def test_the_job_builder_adds_edges(graph):
    job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,shop,prod),load)"
    graph.emit_mcps(DataJobPatchBuilder(job).add_input_dataset(RAW).add_output_dataset(ORDERS).build())
    edges = graph.get_aspect(job, models.DataJobInputOutputClass)
    assert [edge.destinationUrn for edge in edges.inputDatasetEdges + edges.outputDatasetEdges] == [RAW, ORDERS]


def test_an_aspect_without_a_template_needs_a_generic_patch(catalog):
    operations = [{"op": "add", "path": "/customProperties/gate", "value": "clear"}]
    assert patch(catalog, MODEL, "mlModelProperties", operations).status_code == 500
    assert stored(catalog, MODEL, "mlModelProperties") is None
    assert patch(catalog, MODEL, "mlModelProperties", operations, forceGenericPatch=True).ok
    assert stored(catalog, MODEL, "mlModelProperties")["value"] == {"customProperties": {"gate": "clear"}}


def test_only_a_template_patch_honours_a_precondition(catalog):
    operations = [{"op": "add", "path": f"/tags/{PII}", "value": {"tag": PII}}]
    stale = {"If-Version-Match": "9"}
    assert patch(catalog, ORDERS, "globalTags", operations, stale).status_code == 412
    assert patch(catalog, ORDERS, "globalTags", operations, stale, arrayPrimaryKeys={"tags": ["tag"]}).ok


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "add", "path": "/tags/x", "value": {"tag": ORDERS}},
        {"op": "replace", "path": "/tags/absent", "value": {"tag": LATE}},
        {"op": "test", "path": f"/tags/{PII}/tag", "value": LATE},
        {"op": "frobnicate", "path": "/tags"},
    ],
)
def test_a_bad_patch_changes_nothing(catalog, operation):
    catalog.load_records([record(ORDERS, "globalTags", {"tags": [{"tag": PII}]})])
    first = {"op": "add", "path": f"/tags/{LATE}", "value": {"tag": LATE}}
    assert patch(catalog, ORDERS, "globalTags", [first, operation]).status_code == 400
    assert stored(catalog, ORDERS, "globalTags")["value"] == {"tags": [{"tag": PII}]}
