"""What a team does about a recall, well or badly. Every run is reported as a success, whatever it did."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from random import Random
from typing import Literal

import duckdb
from msgspec import Struct

from evaluation.pipelines.changes import Change
from evaluation.pipelines.job import Job, present_at
from evaluation.pipelines.materializations import first_build
from evaluation.pipelines.project import Project, read_project
from evaluation.pipelines.world import HIDDEN
from evaluation.recalls.restoring import restored_table

Manner = Literal[
    "full",
    "partial",
    "out of order",
    "missing",
    "half of the source",
    "all but the first day",
    "all but the last day",
    "one of two faults",
    "restore",
]
# Recalls take these in turn. The list's length is prime, so every kind of fault meets every manner.
MANNER_CYCLE: tuple[Manner, ...] = (
    "full",
    "partial",
    "out of order",
    "missing",
    "half of the source",
    "full",
    "all but the last day",
    "partial",
    "all but the first day",
    "out of order",
    "restore",
)


class Run(Struct, frozen=True):
    table: str
    is_real: bool


def manner_for(number: int, faults: Sequence[Change]) -> Manner:
    """Cases with two faults are rare, so every other one has only one of them repaired."""
    if len(faults) > 1 and number % 2 == 0:
        return "one of two faults"
    return MANNER_CYCLE[number % len(MANNER_CYCLE)]


def plan_runs(project: Project, held: Collection[str], manner: Manner, rng: Random) -> list[Run]:
    """A partial repair leaves a third of the models as they are, as a run without a full refresh may."""
    models = [node.table for node in project.nodes.values() if node.table in held and node.is_stored and node.sql]
    if manner == "out of order":
        rng.shuffle(models)
    return [Run(table, is_real=manner != "partial" or rng.random() > 1 / 3) for table in models]


class Repairer:
    """Changes a job's warehouse. `twin` is the file of the same warehouse without the fault."""

    def __init__(self, job: Job, sound: Project, twin: Path) -> None:
        self.job = job
        self.sound = sound
        self.twin = str(twin).replace("'", "''")
        # Tables whose fault nobody fixes, so that running them changes nothing.
        self.neglected: set[str] = set()

    def repair(self, faults: Sequence[Change], manner: Manner, at: int) -> None:
        if manner == "missing":
            return
        self.job.project = self.sound
        if manner == "one of two faults":
            self._neglect(faults[1:])
            faults = faults[:1]
        for fault in faults:
            if fault.table.startswith("raw."):
                self._repair_source(fault, manner)
                self._record_write(fault.table, at)
        self._recreate_views()
        for fault in faults:
            if not fault.table.startswith("raw.") and self.sound.nodes[fault.table].is_stored:
                self.run(Run(fault.table, is_real=True), at)

    def run(self, run: Run, at: int) -> None:
        node = self.job.project.nodes[run.table]
        is_real = run.is_real and run.table not in self.neglected
        if is_real and node.materialized == "snapshot":
            # Its history cannot be built again, so it comes from a backup.
            self._restore(run.table)
        elif is_real:
            try:
                self._execute(first_build(node, self.job.project.relation(run.table)))
            except (duckdb.BinderException, duckdb.CatalogException):
                return
        self._record_write(run.table, at)

    def _recreate_views(self) -> None:
        for node in self.job.project.nodes.values():
            if node.materialized == "view":
                # A view cannot be created while a column that it reads is still renamed.
                with suppress(duckdb.BinderException):
                    self._execute(first_build(node, self.sound.relation(node.table)))

    def _neglect(self, faults: Sequence[Change]) -> None:
        self.neglected = {fault.table for fault in faults}
        harmless = [change for change in self.job.changes if change.kind == "harmless_edit"]
        edits = tuple(change.edit for change in [*faults, *harmless] if change.edit)
        self.job.project = read_project(self.job.world.name, edits)

    def _repair_source(self, fault: Change, manner: Manner) -> None:
        if manner == "restore":
            self._execute(f"create or replace table {self.sound.relation(fault.table)} as from {restored_table(fault)}")
            return
        if fault.renamed or manner not in ("half of the source", "all but the first day", "all but the last day"):
            self._restore(fault.table)
            return
        days = self._bad_days(fault.table)
        if manner == "half of the source" or len(days) < 2:
            self._restore_half(fault.table)
        else:
            self._restore_all_but(fault.table, days[0] if manner == "all but the first day" else days[-1])

    def _bad_days(self, table: str) -> list[date]:
        """The days on which the affected events really happened. The rows' own times may be what is wrong."""
        source = self.job.world.business.sources[table.removeprefix("raw.")]
        if not (source.time or source.date):
            return []
        sound, faulty = self._loaded_rows(table)
        differing = f"({sound} except all {faulty}) union all ({faulty} except all {sound})"
        rows = self.job.world.query(f"select distinct sim_day from ({differing}) where sim_day is not null order by 1")
        return [day for (day,) in rows]

    def _restore_all_but(self, table: str, day: date) -> None:
        sound, faulty = self._loaded_rows(table)
        fixed = f"from ({sound}) where sim_day is distinct from date '{day}'"
        rows = f"{fixed} union all from ({faulty}) where sim_day = date '{day}'"
        relation = self.sound.relation(table)
        self._execute(f"truncate {relation}; insert into {relation} select * exclude (sim_day) from ({rows})")

    def _loaded_rows(self, table: str) -> tuple[str, str]:
        """Queries for a source's rows without the fault and with it. Each row has its day as `sim_day`."""
        name = table.removeprefix("raw.")
        columns = f"* exclude ({', '.join(HIDDEN)}), sim_happened::date as sim_day"
        present = present_at(self.job.ran_at)
        return (
            f"select {columns} from world.{name} where {present}",
            f"select {columns} from changed_{name} where {present}",
        )

    def _restore(self, table: str) -> None:
        self._with_twin(f"create or replace table {self.sound.relation(table)} as from twin.{table}")

    def _restore_half(self, table: str) -> None:
        relation = self.sound.relation(table)
        fixed = f"from twin.{table} as rows where hash(rows) % 2 = 0"
        self._with_twin(
            f"create or replace table {relation} as {fixed} union all from {relation} as rows where hash(rows) % 2 = 1"
        )

    def _with_twin(self, statement: str) -> None:
        self._execute(f"attach '{self.twin}' as twin (read_only); {statement}; detach twin")

    def _record_write(self, table: str, at: int) -> None:
        self.job.written[table] = at
        self.job.columns[table] = self.job.world.describe(f"from {self.job.project.relation(table)}")

    def _execute(self, statement: str) -> None:
        self.job.world.connection.execute(statement)
