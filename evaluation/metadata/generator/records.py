"""Tells the catalog what ingestion would have seen of a simulated pipeline, and nothing else."""

from random import Random

from evaluation.estate.records import Derivation, Estate, Record, dataset_urn
from evaluation.metadata.generator.figures import name_after_change, profiles
from evaluation.metadata.generator.world import HISTORY_DAYS, Build, Check, Node, World
from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR, MINUTE, weekday

DECLARED_TYPES = {"id": "INTEGER", "measure": "NUMBER(18,4)", "category": "VARCHAR(64)"}
NARROWED_TYPES = {"id": "SMALLINT", "measure": "NUMBER(9,0)", "category": "VARCHAR(8)"}
WIDENED_TYPES = {"id": "BIGINT", "measure": "NUMBER(28,4)", "category": "VARCHAR(256)"}
ALARMING_DESCRIPTION = "BROKEN: stale since the outage and full of nulls. This is the root cause."
OUTCOMES = {"built": "SUCCESS", "failed": "FAILURE", "skipped": "SKIPPED"}
# After a build starts: its rows land, its checks run, and it is profiled.
WRITTEN_AFTER = 4 * MINUTE
CHECKED_AFTER = 7 * MINUTE
PROFILED_AFTER = 10 * MINUTE
HOURLY_DAYS = 15


class Emitter:
    """Each case has a `database` of its own, so that several cases can share a catalog."""

    def __init__(self, world: World, database: str) -> None:
        self.world = world
        self.database = database
        self.clock = world.clock
        self.estate = Estate(world.clock.ingested)

    def urn(self, node: Node, platform: str = "snowflake") -> str:
        if node.form == "dashboard":
            return f"urn:li:dashboard:(looker,{self.database}.{node.name})"
        return dataset_urn(f"{self.database}.{node.name}", platform)

    def records(self) -> list[Record]:
        # By name, so that a record's place in the file says nothing.
        for node in sorted(self.world.nodes, key=lambda node: node.name):
            if node.form == "dashboard":
                self.estate.dashboard(f"{self.database}.{node.name}", [self.urn(parent) for parent in node.parents])
            else:
                self._emit_dataset(Random(node.salt + 2), node)
        return self.estate.records

    def _emit_dataset(self, rng: Random, node: Node) -> None:
        urn = self.urn(node)
        runner = self._emit_structure(rng, node)
        self.estate.own(urn, node.name.partition(".")[0])
        if node.alarming:
            self.estate.tag(urn, rng.choice(("Stale", "Broken", "DataQualityIncident", "RootCause")))
        self._emit_schemas(node)
        if node.form == "view":
            self.estate.updates(urn, [self.clock.today - rng.randrange(300 * DAY, 500 * DAY)], "CREATE")
        if "operations" in node.signals:
            self.estate.updates(urn, self._update_times(rng, node))
            self.estate.updates(urn, [node.altered_at] if node.altered_at else [], "ALTER")
        if "profiles" in node.signals:
            for build, rows, columns in profiles(node):
                self.estate.profile(urn, build.at + PROFILED_AFTER, rows, columns)
        if "runs" in node.signals:
            self._emit_runs(node, runner)
        for check in node.checks:
            self._emit_check(node, check, runner if node.builder == "dbt" else urn)
        if node.has_usage:
            self._emit_usage(rng, node)

    def _emit_runs(self, node: Node, runner: str) -> None:
        for build in _recent_builds(node, 4):
            if build.outcome != "missed":
                error = "The statement was aborted." if build.outcome == "failed" else ""
                self.estate.run(runner, build.at, OUTCOMES[build.outcome], error=error)

    def _emit_structure(self, rng: Random, node: Node) -> str:
        """Emits the asset and its lineage. Returns the URN that its runs belong to: a dbt model, a job, or itself."""
        estate = self.estate
        name = f"{self.database}.{node.name}"
        urn = self.urn(node)
        view = node.form == "view"
        description = ALARMING_DESCRIPTION if node.alarming else ""
        parents = [self._parent_urn(node, parent) for parent in (*node.parents, *node.feedback)]
        derived = self._column_lineage(node)
        if node.builder == "dbt":
            properties = {"dbt_unique_id": f"model.{self.database}.{node.name.replace('.', '_')}"}
            properties["materialization"] = node.form
            model = estate.table(name, parents, platform="dbt", derived=derived, properties=properties)
            estate.table(name, view=view, description=description)
            estate.lineage(urn, [model], {column.name: [(model, column.name)] for column in node.columns}, kind="COPY")
            return model
        only_the_job_knows = node.builder == "airflow" and rng.random() < 0.5
        estate.table(name, [] if only_the_job_knows else parents, derived=derived, view=view, description=description)
        if node.builder != "airflow":
            return urn
        area, _, task = node.name.partition(".")
        return estate.job(f"{self.database}_{area}", f"build_{task}", inputs=parents, outputs=[urn], derived=derived)

    def _parent_urn(self, node: Node, parent: Node) -> str:
        # DataHub would make a table that reads a dbt node its sibling.
        return self.urn(parent, "dbt" if node.builder == parent.builder == "dbt" else "snowflake")

    def _column_lineage(self, node: Node) -> Derivation:
        if not node.has_column_lineage:
            return {}
        return {
            column.name: [(self._parent_urn(node, parent), source.name) for parent, source in column.sources]
            for column in node.columns
            if column.sources
        }

    def _emit_schemas(self, node: Node) -> None:
        """Each version is written when first seen and when last seen, as successive ingestions leave it."""
        history = self._schema_history(node)
        platforms = ("snowflake", "dbt") if node.builder == "dbt" else ("snowflake",)
        for index, (at, columns) in enumerate(history):
            is_repeat = 0 < index < len(history) - 1 and history[index - 1][1] == columns == history[index + 1][1]
            if not is_repeat:
                for platform in platforms:
                    self.estate.schema(self.urn(node, platform), columns, at=at)

    def _schema_history(self, node: Node) -> list[tuple[int, dict[str, str]]]:
        history = [(self.clock.today - 400 * DAY, _schema(node, None))]
        changed = node.widened_at or any(effect.kind == Kind.SCHEMA_CHANGE for effect in node.effects)
        if node.form == "table" and changed:
            for build in node.builds:
                if build.outcome == "built":
                    history.append((build.at + PROFILED_AFTER, _schema(node, build)))
        history.append((self.clock.ingested, history[-1][1]))
        return history

    def _update_times(self, rng: Random, node: Node) -> list[int]:
        if node.schedule != "hourly":
            return [build.at + WRITTEN_AFTER for build in node.builds if build.outcome == "built"]
        hours = range(self.clock.today - HOURLY_DAYS * DAY + node.due % HOUR, self.clock.ingested, HOUR)
        times = [min(hour + rng.randrange(2 * MINUTE), self.clock.ingested) for hour in hours]
        return _without_outages(node, times)

    def _emit_check(self, node: Node, check: Check, on: str) -> None:
        column = check.column
        results = {}
        for build in _recent_builds(node, 6):
            if build.outcome == "built":
                failed = [(effect.kind, effect.defect.column) for effect in build.effects if effect.is_check]
                results[build.at + CHECKED_AFTER] = "FAILURE" if (check.kind, column) in failed else "SUCCESS"
        self.estate.assertion(on, _check_name(check), results, column=column.name if column else "")

    def _emit_usage(self, rng: Random, node: Node) -> None:
        usual = rng.uniform(60, 900)
        factor, days = node.usage_change
        for day in range(self.clock.today - HISTORY_DAYS * DAY, self.clock.ingested - DAY, DAY):
            reads = usual * (0.6 if weekday(day) >= 5 else 1) * rng.uniform(0.88, 1.12)
            reads *= factor if day >= self.clock.today - days * DAY else 1
            bucket = {"timestampMillis": day, "eventGranularity": {"unit": "DAY", "multiple": 1}}
            counts = {"totalSqlQueries": round(reads), "uniqueUserCount": round(reads**0.4)}
            self.estate.add(self.urn(node), "datasetUsageStatistics", bucket | counts)


def _recent_builds(node: Node, count: int) -> list[Build]:
    """The last few builds, reaching back to before any trouble. A run costs five records, so not all are kept."""
    troubled = [place for place, build in enumerate(node.builds) if build.effects]
    return node.builds[max(0, min([len(node.builds) - count, *(place - 2 for place in troubled)])) :]


def _without_outages(node: Node, times: list[int]) -> list[int]:
    """Drops the updates that an outage prevented, and adds the update that ended it."""
    outages = [(effect.began - 2 * HOUR, effect.ended) for effect in node.effects if effect.kind == Kind.FRESHNESS]

    def is_in_outage(at: int) -> bool:
        return any(start <= at and (end is None or at < end) for start, end in outages)

    kept = [at for at in times if not is_in_outage(at)]
    return sorted(kept + [end for _, end in outages if end])


def _check_name(check: Check) -> str:
    column = check.column
    if column is None:
        return "assert_totals_reconcile"
    if check.kind == Kind.NULL_RATE:
        test = "dbt_utils_not_null_proportion" if column.nulls else "not_null"
    else:
        test = "accepted_values" if column.role == "category" else "dbt_utils_accepted_range"
    return f"{test}_{column.name}"


def _schema(node: Node, build: Build | None) -> dict[str, str]:
    """Each column's type after the build, or before any change if there is no build."""
    if build is None:
        return {column.name: DECLARED_TYPES[column.role] for column in node.columns}
    changes = {effect.defect.column: effect.defect for effect in build.effects if effect.kind == Kind.SCHEMA_CHANGE}
    columns = {}
    types = DECLARED_TYPES
    if node.widened_at and build.at >= node.widened_at:
        columns["notes"] = "TEXT"
        types = WIDENED_TYPES
    for column in node.columns:
        change = changes.get(column)
        if name := name_after_change(column, change):
            narrowed = change is not None and change.how == "narrowed"
            columns[name] = NARROWED_TYPES[column.role] if narrowed else types[column.role]
    return columns
