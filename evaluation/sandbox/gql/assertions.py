"""Assertions and their runs."""

from collections import Counter
from typing import Literal

from evaluation.sandbox.gql.activity import FilteredWindow
from evaluation.sandbox.gql.columns import column_type
from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Types,
    at,
    computed,
    constant,
    entries,
    fields,
    float32,
    get_path,
)
from evaluation.sandbox.gql.lineage import related
from evaluation.sandbox.gql.search import window
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.filters import Criterion, narrowed

HEALTH_LIMIT = 500


class Assertions(Arguments, frozen=True, kw_only=True):
    start: int = 0
    count: int = 200
    include_soft_deleted: bool = False


def _assertions_of(urn: str, context: Context) -> list[str]:
    return [assertion for _, assertion in related(context.catalog, urn, ["Asserts"], outgoing=False)]


def assertions(urn: str, params: Assertions, context: Context) -> Json:
    """Soft-deleted assertions are left out of the page, but not out of `count` or `total`."""
    page = window(_assertions_of(urn, context), params.start, params.count)
    is_shown = context.catalog.primary.exists if params.include_soft_deleted else context.catalog.primary.is_live
    return page | {
        "count": len(page["items"]),
        "assertions": [assertion for assertion in page["items"] if is_shown(assertion)],
    }


class RunEvents(FilteredWindow, frozen=True, kw_only=True):
    status: Literal["COMPLETE"] | None = None


def run_events(urn: str, params: RunEvents, context: Context) -> Json:
    """The counts are of the events returned, not of all that there are."""
    where = params.where()
    rows = context.catalog.timeseries.query(
        urn,
        "assertionRunEvent",
        start=params.start_time_millis,
        end=params.end_time_millis,
        limit=params.limit,
        where=narrowed(where, Criterion("status", [params.status])) if params.status else where,
    )
    results = Counter(get_path(row.value, "result.type") for row in rows)
    return {
        "total": len(rows),
        "failed": results["FAILURE"],
        "succeeded": results["SUCCESS"],
        "errored": results["ERROR"],
        "runEvents": [{**row.value, "lastObservedMillis": row.system["lastObserved"]} for row in rows],
    }


def assertion_health(urn: str, context: Context) -> Json | None:
    """Any latest result but SUCCESS is failing, and soft-deleted assertions count."""
    assertion_urns = _assertions_of(urn, context)[:HEALTH_LIMIT]
    where = [[Criterion("asserteeUrn", [urn]), Criterion("status", ["COMPLETE"])]]
    latest = {
        assertion: get_path(row.value, "result.type")
        for assertion in sorted(assertion_urns)
        for row in context.catalog.timeseries.query(assertion, "assertionRunEvent", limit=1, where=where)
    }
    if not latest:
        return None
    if failing := [assertion for assertion, result in latest.items() if result != "SUCCESS"]:
        message = f"{len(failing)} of {len(assertion_urns)} assertions are failing"
        return {"type": "ASSERTIONS", "status": "FAIL", "message": message, "causes": failing}
    return {"type": "ASSERTIONS", "status": "PASS", "message": "All assertions are passing"}


ASSERTIONS = Field(assertions, "EntityAssertionsResult", Assertions)
RUN_EVENTS = Field(run_events, "AssertionRunEventsResult", RunEvents)
ON_ENTITY = fields("type", entityUrn=at("entity"))
FILTERED = ON_ENTITY | fields(filter="DatasetFilter")
COMPARED = fields("operator", parameters="AssertionStdParameters")

TYPES: Types = {
    "EntityAssertionsResult": fields("start count total", assertions="Assertion"),
    "AssertionRunEventsResult": fields("total failed succeeded errored", runEvents="AssertionRunEvent"),
    "AssertionRunEvent": fields(
        "timestampMillis lastObservedMillis assertionUrn asserteeUrn runId status",
        partitionSpec="PartitionSpec",
        runtimeContext=entries("runtimeContext"),
        result="AssertionResult",
    ),
    "AssertionResult": fields(
        "type rowCount missingCount unexpectedCount externalUrl severity",
        actualAggValue=float32("actualAggValue"),
        nativeResults=entries("nativeResults"),
        # In the schema, but never filled in.
        error=constant(None, "AssertionResultError"),
    ),
    "AssertionResultError": fields("type", properties=entries("properties")),
    "AssertionInfo": fields(
        "type description externalUrl",
        datasetAssertion="DatasetAssertionInfo",
        freshnessAssertion="FreshnessAssertionInfo",
        volumeAssertion="VolumeAssertionInfo",
        sqlAssertion="SqlAssertionInfo",
        fieldAssertion="FieldAssertionInfo",
        schemaAssertion="SchemaAssertionInfo",
        customAssertion="CustomAssertionInfo",
        source="AssertionSource",
        lastUpdated="AuditStamp",
    ),
    "AssertionSource": fields("type", created="AuditStamp"),
    "DatasetAssertionInfo": COMPARED
    | fields(
        "scope aggregation nativeType logic",
        datasetUrn=at("dataset"),
        fields=at("fields", "SchemaFieldRef", default=[]),
        nativeParameters=entries("nativeParameters", default={}),
    ),
    "AssertionStdParameters": fields(**dict.fromkeys(("value", "minValue", "maxValue"), "AssertionStdParameter")),
    "AssertionStdParameter": fields("value type"),
    "DatasetFilter": fields("type sql"),
    "FreshnessAssertionInfo": FILTERED | fields(schedule="FreshnessAssertionSchedule!"),
    "FreshnessAssertionSchedule": fields("type", cron="FreshnessCronSchedule", fixedInterval="FixedIntervalSchedule"),
    "FreshnessCronSchedule": fields("cron timezone windowStartOffsetMs"),
    "FixedIntervalSchedule": fields("unit", multiple=at("multiple", default=1)),
    "VolumeAssertionInfo": FILTERED | fields(rowCountTotal="RowCountTotal", rowCountChange="RowCountChange"),
    "RowCountTotal": COMPARED,
    "RowCountChange": COMPARED | fields("type"),
    "SqlAssertionInfo": ON_ENTITY | COMPARED | fields("statement changeType"),
    "FieldAssertionInfo": FILTERED
    | fields(fieldValuesAssertion="FieldValuesAssertion", fieldMetricAssertion="FieldMetricAssertion"),
    "FieldValuesAssertion": COMPARED
    | fields(
        field="SchemaFieldSpec",
        transform="FieldTransform",
        failThreshold="FieldValuesFailThreshold",
        excludeNulls=at("excludeNulls", default=True),
    ),
    "FieldTransform": fields("type"),
    "FieldValuesFailThreshold": fields(type=at("type", default="COUNT"), value=at("value", default=0)),
    "FieldMetricAssertion": COMPARED | fields("metric", field="SchemaFieldSpec"),
    "SchemaFieldSpec": fields("path type nativeType"),
    "SchemaAssertionInfo": fields(
        entityUrn=at("entity"),
        compatibility=at("compatibility", default="EXACT_MATCH"),
        fields=at("schema.fields", "SchemaAssertionField"),
    ),
    "SchemaAssertionField": fields(path=at("fieldPath"), type=computed(column_type), nativeType=at("nativeDataType")),
    "CustomAssertionInfo": ON_ENTITY | fields("logic", field="SchemaFieldRef"),
}
