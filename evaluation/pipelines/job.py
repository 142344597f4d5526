"""A warehouse, with the loads and the dbt job that fill it. The job is `dbt run`, so a failed test stops nothing."""

from bisect import bisect_right
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

import duckdb

from evaluation.pipelines.changes import Change
from evaluation.pipelines.materializations import first_build, insert_batch, later_build
from evaluation.pipelines.project import Node, Project, read_project
from evaluation.pipelines.timeline import LOADED, timestamp
from evaluation.pipelines.world import HIDDEN, World
from lineage.core.times import DAY

SCHEMAS = ("raw", "staging", "intermediate", "snapshots", "marts")


def present_at(at: int) -> str:
    """The SQL condition for the row versions that a source holds at this time."""
    now = timestamp(at)
    return f"sim_arrives <= {now} and (sim_leaves is null or sim_leaves > {now})"


class Job:
    """A world has one warehouse at a time: making a job empties it."""

    def __init__(self, world: World, changes: Sequence[Change]) -> None:
        self.world = world
        self.changes = changes
        self.project: Project = world.project
        # By table: its columns and types, and when it was last written.
        self.columns: dict[str, dict[str, str]] = {}
        self.written: dict[str, int] = {}
        # By table, a value that changes whenever its rows may have. It saves building and profiling what has not.
        self.states: dict[str, Hashable] = {}
        # By model, when it ran and whether it succeeded.
        self.runs: dict[str, list[tuple[int, bool]]] = {}
        self.ran_at = 0
        self._definitions: dict[str, Hashable] = {}
        self._load_times: dict[str, list[int]] = {}
        self._inserted_twice: set[str] = set()
        self._execute = world.connection.execute
        self._execute(f"detach database if exists {world.name}; attach ':memory:' as {world.name}")
        for schema in SCHEMAS:
            self._execute(f"create schema {world.name}.{schema}")
        for change in changes:
            if change.rows:
                name = change.table.removeprefix("raw.")
                self._execute(
                    f"create or replace table changed_{name} as with sound as (from world.{name}) {change.rows}"
                )

    @property
    def has_failed(self) -> bool:
        return any(not succeeded for runs in self.runs.values() for _, succeeded in runs)

    def run(self, at: int, tables: Collection[str]) -> None:
        """Loads and builds these as of this time. As in dbt, whatever is below a failed model is skipped."""
        self.ran_at = at
        begun = [change for change in self.changes if change.onset <= at]
        self.project = read_project(self.world.name, tuple(change.edit for change in begun if change.edit))
        own_changes = {change.table: change for change in reversed(begun)}
        stopped: set[str] = set()
        for table, node in self.project.nodes.items():
            if table not in tables:
                continue
            change = own_changes.get(table)
            if node.materialized == "source":
                self._load(node, at, change)
            elif stopped.intersection(node.parents) or not self._run_model(node, at, change):
                stopped.add(table)

    def save(self, path: Path) -> None:
        """The file must be named for the project, as its views name their database."""
        quoted = str(path).replace("'", "''")
        self._execute(f"attach '{quoted}' as saved (block_size 16384)")
        self._execute(f"copy from database {self.world.name} to saved")
        self._execute("detach saved")

    def reopen(self, path: Path) -> None:
        """Makes what this job saved the world's warehouse again, which is quicker than building it again."""
        name = self.world.name
        quoted = str(path).replace("'", "''")
        self._execute(f"detach database {name}; attach ':memory:' as {name}")
        self._execute(f"attach '{quoted}' as saved (read_only); copy from database saved to {name}; detach saved")

    def _run_model(self, node: Node, at: int, change: Change | None) -> bool:
        """False if it failed. A model that is left out of the job does not fail."""
        if change and change.kind == "not_rebuilt":
            return True
        succeeded = True
        try:
            self._build(node, at, change)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.DataError):
            succeeded = False
        if node.materialized != "ephemeral":
            self.runs.setdefault(node.table, []).append((at, succeeded))
        return succeeded

    def _create_source(self, node: Node, versions: str) -> None:
        """Creates the empty table, and notes each time at which its rows change."""
        relation = self.project.relation(node.table)
        self.columns[node.table] = self.world.columns[node.name]
        self._execute(
            f"create table {relation} as select * exclude ({', '.join(HIDDEN)}) from world.{node.name} limit 0"
        )
        moments = f"select distinct epoch_ms(unnest([sim_arrives, sim_leaves])) as loaded from {versions}"
        rows = self.world.query(f"select loaded from ({moments}) where loaded is not null order by 1")
        self._load_times[node.table] = [loaded for (loaded,) in rows]

    def _load(self, node: Node, at: int, change: Change | None) -> None:
        relation = self.project.relation(node.table)
        is_changed = any(other.rows and other.table == node.table for other in self.changes)
        versions = f"changed_{node.name}" if is_changed else f"world.{node.name}"
        if node.table not in self.columns:
            self._create_source(node, versions)
        if change and change.renamed and change.renamed[0] in self.columns[node.table]:
            self._execute(f"alter table {relation} rename column {change.renamed[0]} to {change.renamed[1]}")
            self.columns[node.table] = self.world.describe(f"from {relation}")

        times = self._load_times[node.table]
        last_load = times[bisect_right(times, at) - 1]
        source = self.world.business.sources.get(node.name)
        is_reloaded = source is None or source.role == "lookup"
        self.written[node.table] = at - (at - LOADED) % DAY if is_reloaded else last_load
        self._definitions[node.table] = tuple(self.columns[node.table])
        state = (last_load, self._definitions[node.table])
        if self.states.get(node.table) != state:
            self.states[node.table] = state
            visible = f"select * exclude ({', '.join(HIDDEN)}) from {versions} where {present_at(at)}"
            self._execute(f"truncate {relation}; insert into {relation} {visible}")

    def _build(self, node: Node, at: int, change: Change | None) -> None:
        relation = self.project.relation(node.table)
        state = hash((node.sql, *(self.states[parent] for parent in node.parents)))
        definition = hash((node.sql, *(self._definitions[parent] for parent in node.parents)))
        is_redefined = self._definitions.get(node.table) != definition
        if node.materialized == "ephemeral":
            relation = f"({node.sql})"
        elif node.materialized == "view":
            if is_redefined:
                self._execute(first_build(node, relation))
        elif self.states.get(node.table) != state:
            if node.keeps_history and node.table in self.columns:
                self._execute(later_build(node, relation, self.columns[node.table]))
                self._corrupt(node, relation, change)
            else:
                self._execute(first_build(node, relation))
        if is_redefined:
            self.columns[node.table] = self.world.describe(f"from {relation}")
        self.states[node.table] = state
        self._definitions[node.table] = definition
        self.written[node.table] = at

    def _corrupt(self, node: Node, relation: str, change: Change | None) -> None:
        if change and change.hole:
            self._execute(f"delete from {relation} where {change.hole}")
        if change and change.kind == "batch_twice" and node.table not in self._inserted_twice:
            self._execute(insert_batch(relation, self.columns[node.table]))
            self._inserted_twice.add(node.table)
