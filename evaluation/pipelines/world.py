"""Everything that a business's sources will ever hold, before any fault.

A project's rows.sql makes a table in the schema `world` for each source, with a row for each version of a record. Three
columns never reach the warehouse: `sim_happened` is when the record's event took place, and the version is in the
source from `sim_arrives` until `sim_leaves`. A table that leaves them out never changes.
"""

from datetime import timedelta
from random import Random
from typing import Any

import duckdb
from msgspec import Struct

from evaluation.pipelines.business import FOLDER, read_business
from evaluation.pipelines.project import read_project
from evaluation.pipelines.timeline import Timeline, is_holiday
from evaluation.pipelines.tpch import tpch_folder
from lineage.core.times import moment

HIDDEN = {"sim_happened": "null", "sim_arrives": "timestamp '2000-01-01'", "sim_leaves": "null"}


class Occasion(Struct, frozen=True):
    """Days, counted back from today, on which the whole business is quieter or busier."""

    days: tuple[int, ...] = ()
    factor: float = 1


class World:
    def __init__(self, name: str, timeline: Timeline, rng: Random, occasion: Occasion) -> None:
        self.name = name
        self.timeline = timeline
        self.business = read_business(name)
        self.project = read_project(name, ())
        self.connection = duckdb.connect(config={"threads": 1})
        self.connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false; create schema world")
        self.connection.execute(f"set variable seed = '{rng.getrandbits(64)}'")
        if self.business.tpch:
            self.connection.execute("set variable tpch = ?", [str(tpch_folder())])
        self._make_calendar(rng, occasion)
        self.connection.execute((FOLDER / "macros.sql").read_text())
        self.connection.execute((FOLDER / name / "rows.sql").read_text())
        # By source, its visible columns and their types.
        self.columns: dict[str, dict[str, str]] = {}
        for node in self.project.nodes.values():
            if node.materialized == "source":
                self._add_hidden_columns(node.name)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def describe(self, select: str) -> dict[str, str]:
        relation = self.connection.sql(select)
        return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def close(self) -> None:
        self.connection.close()

    def _make_calendar(self, rng: Random, occasion: Occasion) -> None:
        growth = rng.uniform(-0.001, 0.003)
        rows = []
        for days_ago in range(self.timeline.days, -2, -1):
            day = moment(self.timeline.day(days_ago)).date()
            factor = occasion.factor if days_ago in occasion.days else 1
            demand = factor * self.business.weekdays[day.weekday()] * (1 - growth * days_ago) * rng.gauss(1, 0.025)
            if is_holiday(day):
                demand *= self.business.holiday
            if (day + timedelta(1)).day == 1:
                demand *= self.business.month_end
            rows.append(f"(date '{day}', {demand:.4f}::double, {factor:.4f}::double)")
        self.connection.execute(f"create table calendar (day, demand, occasion) as values {', '.join(rows)}")

    def _add_hidden_columns(self, source: str) -> None:
        columns = self.describe(f"from world.{source}")
        for column, default in HIDDEN.items():
            if column not in columns:
                self.connection.execute(f"alter table world.{source} add column {column} timestamp default {default}")
        self.columns[source] = {column: native for column, native in columns.items() if column not in HIDDEN}
