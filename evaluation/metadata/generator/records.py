"""Tells the catalog what ingestion would have seen of a simulated pipeline, and nothing else."""

from random import Random

from evaluation.estate.records import Derivation, Estate, Record, dataset_urn
from evaluation.metadata.generator.figures import name_in, profiles
from evaluation.metadata.generator.world import HISTORY_DAYS, Build, Check, Node, World
from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR, MINUTE, weekday

# As declared, narrowed and widened.
TYPES = {
    "id": ("INTEGER", "SMALLINT", "BIGINT"),
    "measure": ("NUMBER(18,4)", "NUMBER(9,0)", "NUMBER(28,4)"),
    "category": ("VARCHAR(64)", "VARCHAR(8)", "VARCHAR(256)"),
}
OUTCOMES = {"built": "SUCCESS", "failed": "FAILURE", "skipped": "SKIPPED"}
# After a build starts: its rows land, its checks run, and it is profiled.
WRITTEN = 4 * MINUTE
CHECKED = 7 * MINUTE
PROFILED = 10 * MINUTE
HOURLY_DAYS = 15


class Emitter:
    """`space` is the database that holds the case, so that several cases can share a catalog."""

    def __init__(self, world: World, space: str) -> None:
        self.world = world
        self.space = space
        self.clock = world.clock
        self.estate = Estate(world.clock.ingested)

    def urn(self, node: Node, platform: str = "snowflake") -> str:
        if node.form == "dashboard":
            return f"urn:li:dashboard:(looker,{self.space}.{node.name})"
        return dataset_urn(f"{self.space}.{node.name}", platform)

    def records(self) -> list[Record]:
        # By name, so that a record's place in the file says nothing.
        for node in sorted(self.world.nodes, key=lambda node: node.name):
            if node.form == "dashboard":
                self.estate.dashboard(f"{self.space}.{node.name}", [self.urn(parent) for parent in node.parents])
            else:
                self._dataset(Random(node.salt + 2), node)
        return self.estate.records

    def _dataset(self, rng: Random, node: Node) -> None:
        urn = self.urn(node)
        runner = self._structure(rng, node)
        self.estate.own(urn, node.name.partition(".")[0])
        if node.alarming:
            self.estate.tag(urn, rng.choice(("Stale", "Broken", "DataQualityIncident", "RootCause")))
        self._schemas(node)
        if node.form == "view":
            self.estate.updates(urn, [self.clock.today - rng.randrange(300 * DAY, 500 * DAY)], "CREATE")
        if "operations" in node.signals:
            self.estate.updates(urn, self._updates(rng, node))
            self.estate.updates(urn, [node.altered_at] if node.altered_at else [], "ALTER")
        if "profiles" in node.signals:
            for build, rows, columns in profiles(node):
                self.estate.profile(urn, build.at + PROFILED, rows, columns)
        if "runs" in node.signals:
            for build in _recent(node, 4):
                if build.outcome != "missed":
                    error = "The statement was aborted." if build.outcome == "failed" else ""
                    self.estate.run(runner, build.at, OUTCOMES[build.outcome], error=error)
        for check in node.checks:
            self._check(node, check, runner if node.builder == "dbt" else urn)
        if node.has_usage:
            self._usage(rng, node)

    def _structure(self, rng: Random, node: Node) -> str:
        """Returns what its runs belong to."""
        estate = self.estate
        name = f"{self.space}.{node.name}"
        urn = self.urn(node)
        view = node.form == "view"
        said = "BROKEN: stale since the outage and full of nulls. This is the root cause." if node.alarming else ""

        def read(parent: Node) -> str:
            # A table that read a dbt node would be made its sibling.
            return self.urn(parent, "dbt" if node.builder == parent.builder == "dbt" else "snowflake")

        parents = [read(parent) for parent in (*node.parents, *node.feedback)]
        derived: Derivation = {
            column.name: [(read(parent), source.name) for parent, source in column.sources]
            for column in node.columns
            if column.sources and node.has_column_lineage
        }
        if node.builder == "dbt":
            properties = {"dbt_unique_id": f"model.{self.space}.{node.name.replace('.', '_')}"}
            properties["materialization"] = node.form
            model = estate.table(name, parents, platform="dbt", derived=derived, properties=properties)
            estate.table(name, view=view, description=said)
            estate.lineage(urn, [model], {one.name: [(model, one.name)] for one in node.columns}, kind="COPY")
            return model
        only_the_job_knows = node.builder == "airflow" and rng.random() < 0.5
        estate.table(name, [] if only_the_job_knows else parents, derived=derived, view=view, description=said)
        if node.builder != "airflow":
            return urn
        area, _, task = node.name.partition(".")
        return estate.job(f"{self.space}_{area}", f"build_{task}", inputs=parents, outputs=[urn], derived=derived)

    def _schemas(self, node: Node) -> None:
        """Each version is written when first seen and when last seen, as successive ingestions leave it."""
        seen = [(self.clock.today - 400 * DAY, _schema(node, None))]
        if node.form == "table" and (node.widened_at or any(one.kind == Kind.SCHEMA_CHANGE for one in node.effects)):
            seen += [(build.at + PROFILED, _schema(node, build)) for build in node.builds if build.outcome == "built"]
        seen.append((self.clock.ingested, seen[-1][1]))
        for place, (at, columns) in enumerate(seen):
            if place in (0, len(seen) - 1) or not seen[place - 1][1] == columns == seen[place + 1][1]:
                for platform in ("snowflake", "dbt") if node.builder == "dbt" else ("snowflake",):
                    self.estate.schema(self.urn(node, platform), columns, at=at)

    def _updates(self, rng: Random, node: Node) -> list[int]:
        if node.schedule != "hourly":
            return [build.at + WRITTEN for build in node.builds if build.outcome == "built"]
        outages = [(one.began - 2 * HOUR, one.ended) for one in node.effects if one.kind == Kind.FRESHNESS]
        hours = range(self.clock.today - HOURLY_DAYS * DAY + node.due % HOUR, self.clock.ingested, HOUR)
        times = [min(hour + rng.randrange(2 * MINUTE), self.clock.ingested) for hour in hours]
        kept = [at for at in times if not any(start <= at < (end or at + 1) for start, end in outages)]
        return sorted(kept + [end for _, end in outages if end])

    def _check(self, node: Node, check: Check, on: str) -> None:
        column = check.column
        if column is None:
            name = "assert_totals_reconcile"
        elif check.kind == Kind.NULL_RATE:
            name = "dbt_utils_not_null_proportion" if column.nulls else "not_null"
        else:
            name = "accepted_values" if column.role == "category" else "dbt_utils_accepted_range"
        results = {}
        for build in _recent(node, 6):
            if build.outcome == "built":
                failed = [(one.kind, one.defect.column) for one in build.effects if one.is_check]
                results[build.at + CHECKED] = "FAILURE" if (check.kind, column) in failed else "SUCCESS"
        self.estate.assertion(
            on, f"{name}_{column.name}" if column else name, results, column=column.name if column else ""
        )

    def _usage(self, rng: Random, node: Node) -> None:
        usual = rng.uniform(60, 900)
        (factor, days) = node.usage_change
        for day in range(self.clock.today - HISTORY_DAYS * DAY, self.clock.ingested - DAY, DAY):
            reads = usual * (0.6 if weekday(day) >= 5 else 1) * rng.uniform(0.88, 1.12)
            reads *= factor if day >= self.clock.today - days * DAY else 1
            bucket = {"timestampMillis": day, "eventGranularity": {"unit": "DAY", "multiple": 1}}
            counts = {"totalSqlQueries": round(reads), "uniqueUserCount": round(reads**0.4)}
            self.estate.add(self.urn(node), "datasetUsageStatistics", bucket | counts)


def _recent(node: Node, count: int) -> list[Build]:
    """The last few builds, reaching back to before any trouble. A run costs five records, so not all are kept."""
    troubled = [place for place, build in enumerate(node.builds) if build.effects]
    return node.builds[max(0, min([len(node.builds) - count, *(place - 2 for place in troubled)])) :]


def _schema(node: Node, build: Build | None) -> dict[str, str]:
    effects = build.effects if build else ()
    changes = {one.defect.column: one.defect for one in effects if one.kind == Kind.SCHEMA_CHANGE}
    widened = bool(build and node.widened_at and build.at >= node.widened_at)
    columns = {"notes": "TEXT"} if widened else {}
    for column in node.columns:
        change = changes.get(column)
        if name := name_in(column, change):
            columns[name] = TYPES[column.role][1 if change and change.how == "narrowed" else 2 if widened else 0]
    return columns
