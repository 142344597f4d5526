"""A pipeline as it really is, and which of its columns each model reads by the gate's documented rules."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from evaluation.estate.records import dataset_urn
from evaluation.gate.platforms import Role

# The catalog has SQL for a view and a dbt model, column lineage alone for a job, and neither for an opaque step.
Step = Literal["raw", "dbt_source", "view", "dbt", "job", "opaque"]
Intake = Literal["features", "whole_source", "training_job", "training_run"]


class Place(NamedTuple):
    """Where a column is."""

    table: str
    column: str


class Figures(Struct):
    mean: float
    stdev: float
    low: float
    high: float
    nulls: float
    distinct: float


class Column(Struct):
    name: str
    role: Role
    type: str
    figures: Figures
    sources: list[Place] = []
    nullable: bool = False
    sensitive: bool = False


class Table(Struct):
    name: str
    platform: str
    step: Step
    columns: list[Column]
    # At the baseline.
    rows: float
    parents: list[str] = []
    filters: list[Place] = []
    # Each other parent is joined to the first on a pair of columns.
    joins: list[tuple[Place, Place]] = []
    growth: float = 1
    v2_paths: bool = False
    with_cte: bool = False
    profiled: bool = True
    owned: bool = True
    # What dbt's yml lists, where that is not what the warehouse has.
    documented: list[Column] | None = None
    # The warehouse's ingestion has not run since the baseline, though dbt's has.
    unseen: bool = False
    # Sources that the SQL still names, but for which the parser no longer reports an edge.
    untraced: list[Place] = []

    @property
    def urn(self) -> str:
        return dataset_urn(self.name, self.platform)

    @property
    def twin(self) -> str | None:
        return dataset_urn(self.name, "dbt") if self.step in ("dbt", "dbt_source") else None

    @property
    def filter_and_join_columns(self) -> list[Place]:
        return [*self.filters, *(place for pair in self.joins for place in pair)]

    def places(self) -> list[Place]:
        return [Place(self.name, column.name) for column in self.columns]


class Model(Struct):
    name: str
    table: str
    intake: Intake
    # Its features' names; or, of a training job or run, what the policy's `reads` lists.
    columns: list[str]
    version: int = 1
    # The column by which its features are looked up, if their table declares one.
    join_key: str = ""

    @property
    def urn(self) -> str:
        return f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,{self.name}_{self.version},PROD)"


class Pipeline(Struct):
    # Parents come before their children.
    tables: dict[str, Table] = {}
    models: list[Model] = []
    # How many times over the tables' ids have been replaced by newer ones since the baseline.
    turnover: float = 0.05
    # What was done to entities outside ingestion: a URN, and what happened to it.
    statuses: dict[str, Literal["deprecated", "soft_deleted", "hard_deleted"]] = {}

    def column(self, place: Place) -> Column:
        return next(column for column in self.tables[place.table].columns if column.name == place.column)

    def upstream(self, model: Model) -> list[Table]:
        """The tables that feed the model, children first."""
        names = {model.table}
        for table in reversed(self.tables.values()):
            if table.name in names:
                names.update(table.parents)
        return [table for table in reversed(self.tables.values()) if table.name in names]

    def reads(self, model: Model) -> set[Place]:
        """The columns that reach the model, and those for which missing lineage leaves it open."""
        source = self.tables[model.table]
        named = {Place(source.name, name) for name in model.columns}
        read = named if named and named <= set(source.places()) else set(source.places())
        if model.join_key:
            read.add(Place(source.name, model.join_key))
        for table in self.upstream(model):
            if table.step == "opaque":
                for parent in table.parents:
                    read.update(self.tables[parent].places())
            read.update(table.filter_and_join_columns)
            for column in table.columns:
                if (table.name, column.name) in read:
                    read.update(column.sources)
        return read

    def derived_columns(self, place: Place) -> Iterator[Place]:
        """The column itself, then all that carry its values."""
        places = {place}
        yield place
        for table in self.tables.values():
            for column in table.columns:
                if places.intersection(column.sources):
                    places.add(Place(table.name, column.name))
                    yield Place(table.name, column.name)

    def downstream(self, name: str) -> list[Table]:
        """The table itself, then all that read it."""
        names = {name}
        for table in self.tables.values():
            if names.intersection(table.parents):
                names.add(table.name)
        return [table for table in self.tables.values() if table.name in names]
