"""A random healthy pipeline: a raw table, a shared trunk, and a branch for each of two models."""

import copy
from random import Random
from typing import get_args

from evaluation.gate.pipeline import Column, Figures, Intake, Model, Pipeline, Place, Step, Table
from evaluation.gate.platforms import PLATFORMS, Role
from evaluation.metadata.generator.names import asset_name, column_name

ID_NAMES = ("id", "order_id", "event_key", "ticket_number", "seq")
STEP_WEIGHTS: dict[Step, int] = {"view": 4, "dbt": 4, "job": 2, "opaque": 1}
PERSONAL = "contact_email"


def draw(rng: Random) -> Pipeline:
    pipeline = Pipeline()
    trunk = raw = add_source(rng, pipeline, rng.choice([*PLATFORMS]), rng.randint(8, 14))
    personal = new_column(rng, raw.platform, "category", PERSONAL)
    personal.sensitive = True
    raw.columns.append(personal)
    for _ in range(rng.randint(0, 3)):
        trunk = _derive_table(rng, pipeline, trunk)
    for name in ("ranker", "forecaster"):
        table = trunk
        for _ in range(rng.randint(1, 4)):
            table = _derive_table(rng, pipeline, table)
        pipeline.models.append(_model(rng, name, table))
    # A report that no model reads.
    _derive_table(rng, pipeline, trunk)
    return pipeline


def add_source(rng: Random, pipeline: Pipeline, platform: str, width: int) -> Table:
    """Adds a source table. It is listed first, so that it can become any table's parent."""
    step: Step = rng.choice(("raw", "raw", "dbt_source"))
    table = Table(_table_name(rng, pipeline), platform, step, [], 10 ** rng.uniform(3.5, 7))
    table.columns.append(new_column(rng, platform, "id", rng.choice(ID_NAMES)))
    table.v2_paths = rng.random() < 0.25
    pipeline.tables = {table.name: table, **pipeline.tables}
    for _ in range(width):
        role: Role = rng.choice(("measure", "measure", "count", "category"))
        table.columns.append(new_column(rng, platform, role, fresh_name(rng, pipeline, role)))
    return table


def join(rng: Random, pipeline: Pipeline, table: Table) -> Table:
    """Joins a new lookup table in."""
    parent = pipeline.tables[table.parents[0]]
    lookup = add_source(rng, pipeline, table.platform, 3)
    lookup.columns[0].name = f"lookup{len(pipeline.tables)}_id"
    table.parents.append(lookup.name)
    table.joins.append((parent.places()[0], lookup.places()[0]))
    return lookup


def new_column(rng: Random, platform: str, role: Role, name: str) -> Column:
    mean = 10 ** rng.uniform(1, 3)
    nulls = 0 if role == "id" else rng.choice((0, 0, rng.uniform(0, 0.2)))
    distinct = rng.randint(20, 200) if role == "category" else rng.randint(300, 900)
    figures = Figures(mean, mean * 0.2, mean * 0.1, mean * 2.5, nulls, distinct)
    return Column(name, role, PLATFORMS[platform].types(role).usual, figures, nullable=nulls > 0)


def fresh_name(rng: Random, pipeline: Pipeline, role: Role) -> str:
    taken = {column.name for table in pipeline.tables.values() for column in table.columns}
    return column_name(rng, "category" if role == "category" else "measure", taken)


def _table_name(rng: Random, pipeline: Pipeline) -> str:
    return "corp." + asset_name(rng, [name.partition(".")[2] for name in pipeline.tables], alarming=False)


def _derive_table(rng: Random, pipeline: Pipeline, parent: Table) -> Table:
    step = rng.choices([*STEP_WEIGHTS], [*STEP_WEIGHTS.values()])[0]
    has_sql = step in ("view", "dbt")
    platform = parent.platform if has_sql else rng.choice([parent.platform, *PLATFORMS])
    table = Table(_table_name(rng, pipeline), platform, step, [], parent.rows * rng.uniform(0.7, 1), [parent.name])
    table.v2_paths = rng.random() < 0.2
    table.with_cte = rng.random() < 0.3
    table.profiled = rng.random() < 0.8
    pipeline.tables[table.name] = table
    key, *others = (place for place in parent.places() if place.column != PERSONAL)
    kept = [key, *rng.sample(others, max(min(3, len(others)), len(others) - rng.randint(0, 2)))]
    if has_sql and rng.random() < 0.4:
        table.filters.append(rng.choice([place for place in others if place not in kept] or others))
    if has_sql and rng.random() < 0.25:
        kept.append(join(rng, pipeline, table).places()[1])
    for place in kept:
        table.columns.append(_derive_column(rng, pipeline, platform, place, others))
    return table


def _derive_column(rng: Random, pipeline: Pipeline, platform: str, place: Place, others: list[Place]) -> Column:
    """A copy of the parent's column. It may be renamed, and a measure may be added to one of the `others`."""
    source = pipeline.column(place)
    native = PLATFORMS[platform].types(source.role).usual
    column = Column(source.name, source.role, native, copy.copy(source.figures), [place], source.nullable)
    addends = [other for other in others if other != place and pipeline.column(other).role == source.role == "measure"]
    if addends and rng.random() < 0.15:
        column.sources.append(rng.choice(addends))
    if source.role != "id" and (len(column.sources) > 1 or rng.random() < 0.2):
        column.name = fresh_name(rng, pipeline, source.role)
    return column


def _model(rng: Random, name: str, table: Table) -> Model:
    intake: Intake = rng.choices(get_args(Intake), (6, 1, 2, 2))[0]
    columns = rng.sample([column.name for column in table.columns], rng.randint(2, 3))
    if intake == "whole_source":
        return Model(name, table.name, intake, ["embedding"])
    return Model(name, table.name, intake, columns if intake == "features" or rng.random() < 0.5 else [])
