"""A case's ingestions as the records that DataHub's dbt and warehouse connectors write."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import sqlglot

from evaluation.estate.records import Derivation, Estate, Record, dataset_urn, field_urn
from evaluation.estate.sql_lineage import UntraceableSql, column_lineage
from evaluation.pipelines.ingestion import Ingestion
from evaluation.pipelines.project import Node, Project, Test
from lineage.core.times import MINUTE

PLATFORM = "duckdb"
TESTED_BEFORE_INGESTION = 25 * MINUTE
# The connector reports a warning as a success, unless it is told otherwise.
RESULTS = {"pass": "SUCCESS", "warn": "SUCCESS", "fail": "FAILURE", "error": "ERROR"}
OPERATORS = {"unique": "EQUAL_TO", "not_null": "NOT_NULL", "accepted_values": "IN", "relationships": "_NATIVE_"}


def urn_of(project: str, table: str, platform: str = PLATFORM) -> str:
    return dataset_urn(f"{project}.{table}", platform)


def catalog_records(ingestions: Sequence[Ingestion], runs: Mapping[str, Sequence[tuple[int, bool]]]) -> list[Record]:
    """`runs` has, for each model, the runs whose dbt results the connector was given."""
    described = Estate(0)
    measured = Estate(0)
    for ingestion in ingestions:
        described.ingested_at = ingestion.at
        measured.ingested_at = ingestion.at
        for table in ingestion.columns:
            _describe(described, ingestion, ingestion.project.nodes[table])
        for test, status in ingestion.results:
            for table in test.tables:
                _record_test(described, measured, ingestion.project, test, table, status)
        for table, written in ingestion.written.items():
            operation = {"timestampMillis": ingestion.at, "lastUpdatedTimestamp": written, "operationType": "INSERT"}
            measured.add(urn_of(ingestion.project.name, table), "operation", operation)
        for table, profile in ingestion.profiles.items():
            dated = {"timestampMillis": ingestion.at, **profile}
            measured.add(urn_of(ingestion.project.name, table), "datasetProfile", dated)
    for table, model_runs in runs.items():
        for started, succeeded in model_runs:
            measured.run(
                urn_of(ingestions[0].project.name, table, "dbt"), started, "SUCCESS" if succeeded else "FAILURE"
            )
    return [*_without_repeats(described.records), *measured.records]


def _without_repeats(records: Sequence[Record]) -> Iterator[Record]:
    """Of each version of an aspect, DataHub keeps only when it was first and last seen."""
    series: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        series.setdefault((record["entityUrn"], record["aspectName"]), []).append(record)
    for versions in series.values():
        for _, same in groupby(versions, key=lambda record: record["aspect"]):
            first, *later = same
            yield first
            yield from later[-1:]


def _describe(estate: Estate, ingestion: Ingestion, node: Node) -> None:
    project = ingestion.project
    name = f"{project.name}.{node.table}"
    columns = ingestion.columns[node.table]
    resource = node.materialized if node.materialized in ("source", "snapshot") else "model"
    properties = {
        "node_type": resource,
        "dbt_package_name": project.name,
        "dbt_unique_id": f"{resource}.{project.name}.{node.table if resource == 'source' else node.name}",
        "dbt_file_path": node.file,
    }
    if node.sql:
        properties |= {"materialization": node.materialized, "language": "sql"}
    in_dbt = urn_of(project.name, node.table, "dbt")
    in_warehouse = urn_of(project.name, node.table)
    if node.materialized != "ephemeral":
        _describe_table(estate, project, node, columns)
    estate.table(name, platform="dbt", columns=columns, properties=properties)
    estate.add(in_dbt, "subTypes", {"typeNames": [resource.title()]})
    if not node.sql:
        return
    estate.lineage(in_dbt, [_parent_urn(project, parent) for parent in node.parents], _derivation(ingestion, node))
    logic = {"viewLanguage": "SQL", "viewLogic": node.template, "formattedViewLogic": _formatted(node.sql)}
    estate.add(in_dbt, "viewProperties", {"materialized": node.is_stored, **logic})
    if node.materialized == "view":
        estate.add(
            in_warehouse, "viewProperties", {"materialized": False, "viewLanguage": "SQL", "viewLogic": node.sql}
        )


def _describe_table(estate: Estate, project: Project, node: Node, columns: Mapping[str, str]) -> None:
    """The warehouse's table or view, and its link to the dbt node."""
    in_dbt = urn_of(project.name, node.table, "dbt")
    in_warehouse = urn_of(project.name, node.table)
    # Before any lineage, from which the catalog would work out siblings of its own.
    estate.add(in_dbt, "siblings", {"siblings": [in_warehouse], "primary": True})
    estate.add(in_warehouse, "siblings", {"siblings": [in_dbt], "primary": False})
    estate.table(f"{project.name}.{node.table}", platform=PLATFORM, columns=columns)
    estate.add(in_warehouse, "subTypes", {"typeNames": ["View" if node.materialized == "view" else "Table"]})
    copy, original = (in_warehouse, in_dbt) if node.sql else (in_dbt, in_warehouse)
    estate.lineage(copy, [original], {column: [(original, column)] for column in columns}, kind="COPY")


def _parent_urn(project: Project, table: str) -> str:
    """A model reads the dbt entity of a source or an ephemeral model, but the table of any other."""
    only_in_dbt = project.nodes[table].materialized in ("source", "ephemeral")
    return urn_of(project.name, table, "dbt" if only_in_dbt else PLATFORM)


def _derivation(ingestion: Ingestion, node: Node) -> Derivation:
    project = ingestion.project
    parents = tuple((f"{project.name}.{parent}", tuple(ingestion.columns[parent])) for parent in node.parents)
    return {
        column: [(_parent_urn(project, table.partition(".")[2]), read) for table, read in made_from]
        for column, made_from in _traced(node.lineage_sql, parents).items()
        if made_from
    }


@cache
def _traced(sql: str, parents: tuple[tuple[str, tuple[str, ...]], ...]) -> dict[str, list[tuple[str, str]]]:
    try:
        return column_lineage(sql, dict(parents), dialect=PLATFORM)
    except UntraceableSql:
        # As with the connector, a model that reads a column that is gone has no column lineage.
        return {}


@cache
def _formatted(sql: str) -> str:
    return sqlglot.parse_one(sql, dialect=PLATFORM).sql(dialect=PLATFORM, pretty=True)


def _record_test(described: Estate, measured: Estate, project: Project, test: Test, table: str, status: str) -> None:
    """The connector files a `relationships` test on both of its tables."""
    model = project.nodes[test.table].name
    name = f"{test.macro}_{model}_{test.column}"
    arguments = {**test.arguments, "column_name": test.column, "model": f"{{{{ get_where_subquery(ref('{model}')) }}}}"}
    dataset = urn_of(project.name, table, "dbt")
    assertion: dict[str, Any] = {
        "dataset": dataset,
        "scope": "DATASET_COLUMN",
        "fields": [field_urn(dataset, test.column)],
        "operator": OPERATORS[test.macro],
        "aggregation": "UNIQUE_PROPOTION" if test.macro == "unique" else "IDENTITY",
        "nativeParameters": {key: str(value) for key, value in arguments.items()},
    }
    if test.macro == "unique":
        assertion["parameters"] = {"value": {"value": "1.0", "type": "NUMBER"}}
    elif test.macro != "not_null":
        assertion["parameters"] = {"value": {"value": json.dumps(arguments.get("values")), "type": "SET"}}
    if test.macro == "accepted_values":
        name += "".join(f"__{value}" for value in test.arguments["values"])
    if test.parent:
        parent = project.nodes[test.parent].name
        name += f"__{test.arguments['field']}__ref_{parent}_"
        assertion["logic"] = f"{model}.{test.column} referential integrity to {parent}.{test.arguments['field']}"
    assertion["nativeType"] = name

    urn = f"urn:li:assertion:{_digest(name + dataset)[:32]}"
    properties = {"dbt_unique_id": f"test.{project.name}.{name}.{_digest(name)[:10]}"}
    described.add(
        urn, "assertionInfo", {"type": "DATASET", "customProperties": properties, "datasetAssertion": assertion}
    )
    ran = measured.ingested_at - TESTED_BEFORE_INGESTION
    event = {"timestampMillis": ran, "runId": str(ran), "asserteeUrn": dataset, "assertionUrn": urn}
    measured.add(urn, "assertionRunEvent", {**event, "status": "COMPLETE", "result": {"type": RESULTS[status]}})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
