"""What an asset has done: operations, profiles and runs."""

from typing import Literal

from evaluation.sandbox.gql.fields import (
    Arguments,
    Context,
    Field,
    Resolve,
    Types,
    at,
    constant,
    entries,
    fields,
    float32,
)
from evaluation.sandbox.gql.search import AndFilter, as_filter, window
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.filters import Criterion, Filter
from evaluation.sandbox.store.search import Sort

NEWEST_FIRST = (Sort("created", descending=True),)


class TimeWindow(Arguments, frozen=True, kw_only=True):
    start_time_millis: int | None = None
    end_time_millis: int | None = None
    limit: int | None = None

    def where(self) -> Filter:
        return ()


class FilteredWindow(TimeWindow, frozen=True, kw_only=True):
    filter: AndFilter | None = None

    def where(self) -> Filter:
        return as_filter([self.filter]) if self.filter else ()


def timeseries(aspect: str, privilege: str | None = None, sort: str = "timestampMillis") -> Resolve:
    """The window is always on `timestampMillis`, whatever the order. Without the privilege the list is empty."""

    def resolve(urn: str, params: TimeWindow, context: Context) -> list[Json]:
        if privilege and not context.caller.can_view(privilege):
            return []
        rows = context.catalog.timeseries.query(
            urn,
            aspect,
            start=params.start_time_millis,
            end=params.end_time_millis,
            limit=params.limit,
            where=params.where(),
            sort=sort,
        )
        return [row.value for row in rows]

    return resolve


class Runs(Arguments, frozen=True, kw_only=True):
    start: int = 0
    count: int = 20


class DatasetRuns(Runs, frozen=True, kw_only=True):
    direction: Literal["INCOMING", "OUTGOING"]


def _runs(context: Context, params: Runs, *criteria: Criterion) -> Json:
    runs = context.catalog.search.find(["dataProcessInstance"], where=[criteria], sort=NEWEST_FIRST)
    return window(runs, params.start, params.count)


def dataset_runs(urn: str, params: DatasetRuns, context: Context) -> Json:
    """Goes by a run's plain `inputs` or `outputs`, not by its edges or its template."""
    return _runs(context, params, Criterion("inputs" if params.direction == "INCOMING" else "outputs", [urn]))


def job_runs(urn: str, params: Runs, context: Context) -> Json:
    """A run with no events is not listed."""
    return _runs(context, params, Criterion("parentTemplate", [urn]), Criterion("hasRunEvents", ["true"]))


OPERATIONS = Field(timeseries("operation", "operations", sort="lastUpdatedTimestamp"), "Operation", FilteredWindow)
PROFILES = Field(timeseries("datasetProfile", "profiles"), "DatasetProfile", FilteredWindow)
RUN_STATE = Field(timeseries("dataProcessInstanceRunEvent"), "DataProcessRunEvent", TimeWindow)
DATASET_RUNS = Field(dataset_runs, "DataProcessInstanceResult", DatasetRuns)
JOB_RUNS = Field(job_runs, "DataProcessInstanceResult", Runs)

TYPES: Types = {
    "Operation": fields(
        "timestampMillis lastUpdatedTimestamp actor operationType customOperationType sourceType numAffectedRows "
        "affectedDatasets",
        partition=at("partitionSpec.partition"),
        customProperties=entries("customProperties"),
    ),
    "DatasetProfile": fields(
        "timestampMillis rowCount columnCount sizeInBytes",
        fieldProfiles="DatasetFieldProfile",
        # In the schema, but never filled in: a partition's profile looks like the whole table's.
        partitionSpec=constant(None, "PartitionSpec"),
    ),
    "DatasetFieldProfile": fields(
        "fieldPath uniqueCount nullCount min max mean median stdev sampleValues",
        uniqueProportion=float32("uniqueProportion"),
        nullProportion=float32("nullProportion"),
        quantiles="Quantile",
        distinctValueFrequencies="ValueFrequency",
    ),
    "Quantile": fields("quantile value"),
    "ValueFrequency": fields("value frequency"),
    "PartitionSpec": fields("partition", type=at("type", default="PARTITION")),
    "DataProcessInstanceResult": fields("start count total", runs=at("items", "DataProcessInstance")),
    "DataProcessRunEvent": fields(
        "timestampMillis status attempt durationMillis", result="DataProcessInstanceRunResult"
    ),
    "DataProcessInstanceRunResult": fields("nativeResultType", resultType=at("type")),
}
