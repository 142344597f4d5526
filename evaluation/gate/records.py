"""What an ingestion would tell DataHub about a pipeline."""

from collections.abc import Iterable
from random import Random
from typing import Any

from evaluation.estate.records import INGESTION, Derivation, Estate, Record
from evaluation.gate.pipeline import Column, Model, Pipeline, Place, Table
from evaluation.gate.platforms import PLATFORMS
from lineage.core.times import HOUR

V2_TYPES = {"id": "long", "count": "int", "measure": "double", "category": "string"}
PII = {"globalTags": {"tags": [{"tag": "urn:li:tag:PII"}]}}


def ingest(pipeline: Pipeline, at: int) -> list[Record]:
    estate = Estate(at)
    estate.add("urn:li:tag:PII", "tagProperties", {"name": "PII"})
    for table in pipeline.tables.values():
        _emit_table(estate, pipeline, table)
    for model in pipeline.models:
        _emit_model(estate, model, pipeline.tables[model.table].urn)
    for urn, status in pipeline.statuses.items():
        if status == "deprecated":
            estate.add(urn, "deprecation", {"deprecated": True, "note": "", "actor": INGESTION})
        elif status == "soft_deleted":
            estate.add(urn, "status", {"removed": True})
    return estate.records + [_deletion(urn) for urn, status in pipeline.statuses.items() if status == "hard_deleted"]


def profiles(rng: Random, pipeline: Pipeline, turnovers: dict[int, float]) -> list[Record]:
    """A profile of each profiled table at each time. `turnovers` says how far its ids had moved, in table sizes."""
    estate = Estate(max(turnovers))
    for table in pipeline.tables.values():
        if not table.profiled or table.unseen or table.urn in pipeline.statuses:
            continue
        for at, turnover in turnovers.items():
            rows = round(table.rows * table.growth * rng.uniform(0.98, 1.02))
            first = table.rows * (50 + turnover)
            # Lost rows leave gaps, so the highest id never falls.
            ids = range(round(first), round(first + max(rows, table.rows * 1.02)))
            figures = {_path(table, column): _figures(rng, column, rows, ids) for column in table.columns}
            estate.profile(table.urn, at, rows, figures)
    return estate.records


def sql_of(table: Table) -> str:
    quoted = PLATFORMS[table.platform].quoted
    aliases = {parent: f"t{number}" for number, parent in enumerate(table.parents)}

    def named(place: Place) -> str:
        return f"{aliases[place.table]}.{quoted(place.column)}"

    first = quoted(table.parents[0])
    selected = ", ".join(
        f"{' + '.join(map(named, column.sources))} AS {quoted(column.name)}" for column in table.columns
    )
    lines = [f"WITH base AS (SELECT * FROM {first})"] if table.with_cte else []
    lines += [f"SELECT {selected}", f"FROM {'base' if table.with_cte else first} AS t0"]
    lines += [
        f"JOIN {quoted(far.table)} AS {aliases[far.table]} ON {named(near)} = {named(far)}" for near, far in table.joins
    ]
    return "\n".join(lines + [f"WHERE {named(place)} IS NOT NULL" for place in table.filters])


def _emit_table(estate: Estate, pipeline: Pipeline, table: Table) -> None:
    if not table.unseen:
        estate.table(table.name, platform=table.platform, view=table.step == "view")
        _emit_schema(estate, table.urn, [(_path(table, column), column) for column in table.columns])
    owners = ["data-platform"] if table.owned else []
    estate.own(table.twin or table.urn, *owners)
    if table.twin:
        _emit_dbt_node(estate, table, table.twin)
    _emit_lineage(estate, pipeline, table)


def _emit_lineage(estate: Estate, pipeline: Pipeline, table: Table) -> None:
    parents = [_parent_urn(table, pipeline.tables[name]) for name in table.parents]
    derived = _column_lineage(pipeline, table)
    if table.step == "job":
        estate.job("nightly", table.name, inputs=parents, outputs=[table.urn], derived=derived)
    elif table.step == "opaque":
        estate.lineage(table.urn, parents)
    elif parents:
        estate.lineage(table.twin or table.urn, parents, derived)
        view = {"materialized": bool(table.twin), "viewLanguage": "SQL", "viewLogic": sql_of(table)}
        if table.twin:
            view |= {"viewLogic": "{{ model() }}", "formattedViewLogic": sql_of(table)}
        estate.add(table.twin or table.urn, "viewProperties", view)


def _column_lineage(pipeline: Pipeline, table: Table) -> Derivation:
    derived = {}
    for column in table.columns:
        sources = [_source_field(pipeline, table, place) for place in column.sources if place not in table.untraced]
        if sources:
            derived[column.name if table.twin else _path(table, column)] = sources
    return derived


def _source_field(pipeline: Pipeline, reader: Table, place: Place) -> tuple[str, str]:
    """The URN and field path by which the reader's lineage names a column. The column may have been dropped."""
    parent = pipeline.tables[place.table]
    urn = _parent_urn(reader, parent)
    column = next((column for column in parent.columns if column.name == place.column), None)
    return urn, _path(parent, column) if column and urn == parent.urn else place.column


def _parent_urn(reader: Table, parent: Table) -> str:
    """dbt reads a source's own entity, but another model's table."""
    return parent.twin if parent.twin and (reader.step, parent.step) == ("dbt", "dbt_source") else parent.urn


def _emit_dbt_node(estate: Estate, table: Table, node: str) -> None:
    kind = "model" if table.step == "dbt" else "source"
    estate.table(table.name, platform="dbt", properties={"dbt_unique_id": f"{kind}.{table.name}"})
    estate.add(node, "subTypes", {"typeNames": [kind.capitalize()]})
    listed = table.columns if table.documented is None else table.documented
    # dbt's ingestion runs first, so the warehouse's has the last word unless it has not run.
    _emit_schema(estate, node, [(column.name, column) for column in listed], at=estate.ingested_at - HOUR // 2)
    if kind == "model":
        copied = {_path(table, column): [(node, column.name)] for column in listed}
        estate.lineage(table.urn, [node], copied, kind="COPY")
    else:
        estate.lineage(
            node, [table.urn], {column.name: [(table.urn, _path(table, column))] for column in listed}, kind="COPY"
        )


def _emit_schema(estate: Estate, urn: str, columns: Iterable[tuple[str, Column]], at: int | None = None) -> None:
    paths = dict(columns)
    more = {path: {"nullable": column.nullable, **(PII if column.sensitive else {})} for path, column in paths.items()}
    estate.schema(urn, {path: column.type for path, column in paths.items()}, at=at, more=more)


def _path(table: Table, column: Column) -> str:
    return (
        f"[version=2.0].[type=struct].[type={V2_TYPES[column.role]}].{column.name}" if table.v2_paths else column.name
    )


def _emit_model(estate: Estate, model: Model, source: str) -> None:
    features = []
    training = []
    if model.intake == "training_job":
        training = [estate.job("training", model.name, inputs=[source])]
    elif model.intake == "training_run":
        run = f"urn:li:dataProcessInstance:{model.name}-{model.version}"
        training = [run]
        created = {"time": estate.ingested_at, "actor": INGESTION}
        estate.add(run, "dataProcessInstanceProperties", {"name": "train", "created": created, "customProperties": {}})
        estate.add(run, "subTypes", {"typeNames": ["ML Training Run"]})
        estate.add(run, "dataProcessInstanceInput", {"inputs": [], "inputEdges": [{"destinationUrn": source}]})
    else:
        features = [estate.feature(model.name, name, [source]) for name in model.columns]
    if model.join_key:
        key = f"urn:li:mlPrimaryKey:({model.name},{model.join_key})"
        estate.add(key, "mlPrimaryKeyProperties", {"sources": [source]})
        store = f"urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,{model.name})"
        estate.add(store, "mlFeatureTableProperties", {"mlFeatures": features, "mlPrimaryKeys": [key]})
    properties = {
        "groups": [estate.model_group(model.name)],
        "trainingJobs": training,
        "created": {"time": model.version},
    }
    estate.own(estate.model(f"{model.name}_{model.version}", features, (), **properties), f"{model.name}-team")


def _figures(rng: Random, column: Column, rows: int, ids: range) -> dict[str, Any]:
    usual = column.figures
    nulls = round(rows * usual.nulls * rng.uniform(0.97, 1.03))
    distinct = rows if column.role == "id" else round(usual.distinct * rng.uniform(0.98, 1.02))
    counts = {"nullCount": nulls, "nullProportion": nulls / rows, "uniqueCount": distinct}
    if column.role == "category":
        return counts
    values = {"mean": usual.mean, "stdev": usual.stdev, "min": usual.low, "max": usual.high}
    values = {name: value * rng.uniform(0.99, 1.01) for name, value in values.items()}
    if column.role == "id":
        values = {"mean": (ids[0] + ids[-1]) / 2, "stdev": len(ids) / 12**0.5, "min": ids[0], "max": ids[-1]}
    whole = ("min", "max") if column.role != "measure" else ()
    return counts | {name: f"{value:.{0 if name in whole else 3}f}" for name, value in values.items()}


def _deletion(urn: str) -> Record:
    return {"entityType": "dataset", "entityUrn": urn, "changeType": "DELETE"}
