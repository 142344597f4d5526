"""What a nightly ingestion sees of the warehouse. Profiles and test results are computed from its rows."""

from collections.abc import Collection, Hashable
from typing import Any

import duckdb
from msgspec import Struct

from evaluation.pipelines.job import Job
from evaluation.pipelines.project import Project, Test

NUMBERS = ("INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "DOUBLE")
TIMES = ("DATE", "TIMESTAMP")


class Ingestion(Struct, frozen=True):
    at: int
    project: Project
    # Each of these is by table.
    columns: dict[str, dict[str, str]]
    written: dict[str, int]
    profiles: dict[str, dict[str, Any]]
    # With dbt's status: pass, warn, fail or error.
    results: list[tuple[Test, str]]


class Ingester:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.ingestions: list[Ingestion] = []
        self._profiles: dict[Hashable, dict[str, Any]] = {}

    def ingest(self, at: int, tables: Collection[str], *, profiled: Collection[str]) -> None:
        """Views are not profiled, as is usual."""
        job = self.job
        nodes = [node for node in job.project.nodes.values() if node.table in tables]
        stored = [node.table for node in nodes if node.is_stored]
        ingestion = Ingestion(
            at=at,
            project=job.project,
            columns={node.table: job.columns[node.table] for node in nodes},
            written={table: job.written[table] for table in stored},
            profiles={table: self._profile(table) for table in stored if table in profiled},
            results=self._run_tests(tables),
        )
        self.ingestions.append(ingestion)

    def _run_tests(self, tables: Collection[str]) -> list[tuple[Test, str]]:
        tests = [test for test in self.job.project.tests if all(table in tables for table in test.tables)]
        return [(test, self._status(test)) for test in tests]

    def _profile(self, table: str) -> dict[str, Any]:
        state = (table, self.job.states[table])
        if state not in self._profiles:
            self._profiles[state] = self._measure(table)
        return self._profiles[state]

    def _measure(self, table: str) -> dict[str, Any]:
        columns = self.job.columns[table]
        figures = {column: _figures(column, native) for column, native in columns.items()}
        selected = [sql for expressions in figures.values() for sql in expressions.values()]
        (row,) = self.job.world.query(f"select count(*), {', '.join(selected)} from {self.job.project.relation(table)}")
        values = iter(row)
        rows = next(values)
        fields = []
        for column, expressions in figures.items():
            measured = {name: next(values) for name in expressions}
            filled = measured.pop("filled")
            distinct = measured.pop("distinct")
            field = {"fieldPath": column, "nullCount": rows - filled, "uniqueCount": distinct}
            if rows:
                field["nullProportion"] = (rows - filled) / rows
            if filled:
                field["uniqueProportion"] = distinct / filled
            fields.append(field | {name: str(value) for name, value in measured.items() if value is not None})
        return {"rowCount": rows, "columnCount": len(columns), "fieldProfiles": fields}

    def _status(self, test: Test) -> str:
        try:
            ((fails,),) = self.job.world.query(f"select exists ({_failing_rows(test, self.job.project)})")
        except duckdb.BinderException:
            return "error"
        if not fails:
            return "pass"
        return "warn" if test.only_warns else "fail"


def _figures(column: str, native: str) -> dict[str, str]:
    # This equals count(distinct), which takes up to four times as long and would be most of a case's time.
    figures = {"filled": f"count({column})", "distinct": f"coalesce(list_unique(list({column})), 0)"}
    if native.startswith(NUMBERS + TIMES):
        figures |= {"min": f"min({column})::varchar", "max": f"max({column})::varchar"}
    if native.startswith(NUMBERS):
        figures |= {"mean": f"avg({column})", "stdev": f"stddev_samp({column})"}
    return figures


def _failing_rows(test: Test, project: Project) -> str:
    rows = f"select {test.column} from {project.relation(test.table)} where {test.column}"
    if test.parent:
        field = test.arguments["field"]
        return f"{rows} not in (select {field} from {project.relation(test.parent)} where {field} is not null)"
    if test.macro == "accepted_values":
        return f"{rows} not in ({', '.join(map(repr, test.arguments['values']))})"
    if test.macro == "unique":
        return f"{rows} is not null group by 1 having count(*) > 1"
    return f"{rows} is null"
