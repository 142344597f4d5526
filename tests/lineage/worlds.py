"""Small graphs for the engine, built without a catalog. Day 0 is today, a Friday; loads are at 06:00."""

from collections import defaultdict
from datetime import UTC, datetime

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.core.observations import (
    Assertion,
    AssertionRun,
    Column,
    ColumnProfile,
    History,
    Operation,
    Profile,
    Report,
    Run,
    SchemaVersion,
)
from lineage.core.snapshot import Asset, ColumnEdge, Edge, make_snapshot
from lineage.core.times import DAY, HOUR, MINUTE, millis
from lineage.core.urns import name_of
from lineage.diagnosis.engine import diagnose
from lineage.signals.policy import DiagnosisPolicy

MIDNIGHT = millis(datetime(2026, 3, 13, tzinfo=UTC))
MONTH = range(-28, 1)


def day(number, hour=6.0):
    return MIDNIGHT + number * DAY + round(hour * HOUR)


NOW = day(0, 12)


def urn(name):
    if name.startswith("job:"):
        return f"urn:li:dataJob:(urn:li:dataFlow:(airflow,dag,prod),{name[4:]})"
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,{name},PROD)"


class World:
    """`World("a > b > c", "d > c")`. Names that start with `job:` are jobs."""

    def __init__(self, *chains):
        self.assets = defaultdict(dict)
        self.edges = []
        self.reports = []
        self.column_edges = []
        self.seen = defaultdict(lambda: defaultdict(list))
        self.columns = defaultdict(lambda: defaultdict(dict))
        self.row_counts = defaultdict(dict)
        self.extras = {}
        self.ingested_at = NOW
        self.complete = True
        for chain in chains:
            names = chain.split(" > ")
            for position, name in enumerate(names):
                self.describe(name)
                if position:
                    self.edges.append(Edge(urn(names[position - 1]), urn(name)))

    def describe(self, name, **fields):
        if "columns" in fields:
            fields["columns"] = tuple(
                Column(*one) if isinstance(one, tuple) else Column(one) for one in fields["columns"]
            )
        self.assets[name].update(fields)
        return self

    def maps(self, parent, child, **columns):
        """`maps("a", "b", total="amount")`: b.total is made from a.amount."""
        self.column_edges.append(ColumnEdge(urn(parent), urn(child), tuple((up, down) for down, up in columns.items())))
        return self

    def updated(self, name, times, kind="INSERT"):
        self.seen[name]["operations"] += [Operation(at, at, kind) for at in times]
        return self

    def daily(self, *names, until=0, hour=6):
        for name in names:
            self.updated(name, [day(number, hour) for number in MONTH if number <= until])
        return self

    def ran(self, name, outcomes):
        runs = [Run(f"urn:li:dataProcessInstance:{name}{at}", at, at + MINUTE, one) for at, one in outcomes.items()]
        self.seen[name]["runs"] += runs
        return self

    def profiled(self, name, column, at, **figures):
        self.columns[name][at].setdefault(column, {}).update(figures)
        return self

    def nulls(self, name, column="x", *, bad=(), days=MONTH, hour=7):
        """1% null each day, and 40% on the `bad` days."""
        for number in days:
            self.profiled(name, column, day(number, hour), null_share=0.4 if number in bad else 0.01)
        return self

    def counted(self, name, counts, hour=7):
        """One count a day, the last today."""
        self.row_counts[name].update({day(number, hour): count for number, count in enumerate(counts, 1 - len(counts))})
        return self

    def figures(self, name, column, **series):
        """For each figure one value a day, the last today."""
        for figure, values in series.items():
            for number, value in enumerate(values, 1 - len(values)):
                self.profiled(name, column, day(number, 7), **{figure: value})
        return self

    def migrated(self, name, *versions, actor="urn:li:corpuser:__datahub_system"):
        """Each version is its day and its columns' types. Ingestion saw each until the day before the next."""
        ends = [day(number - 1) for number, _ in versions[1:]] + [NOW]
        for position, ((number, types), until) in enumerate(zip(versions, ends, strict=True), 1):
            columns = tuple(Column(*column) for column in types.items())
            self.seen[name]["schemas"].append(
                SchemaVersion(position % len(versions), day(number), until, actor, columns)
            )
        return self.describe(name, columns=list(types.items()))

    def checked(self, name, outcomes, *, tests=Kind.ASSERTION_FAILED, column=None, check="check", rule=None):
        runs = tuple(AssertionRun(at, outcome) for at, outcome in outcomes.items())
        assertion = Assertion(f"urn:li:assertion:{check}-{name}", check, tests, column, runs, rule)
        self.seen[name]["assertions"].append(assertion)
        return self

    def alert(self, name, **fields):
        self.reports.append(Report(urn(name), **{"received_at": NOW, "reference": "1", **fields}))
        return self

    def snapshot(self, root, at=NOW):
        histories = []
        for name in self.assets:
            profiles = [
                Profile(
                    when,
                    self.row_counts[name].get(when),
                    tuple(
                        ColumnProfile(column, **figures) for column, figures in sorted(self.columns[name][when].items())
                    ),
                )
                for when in sorted({*self.columns[name], *self.row_counts[name]})
            ]
            seen = {field: tuple(values) for field, values in self.seen[name].items()}
            histories.append(History(urn(name), self.ingested_at, profiles=tuple(profiles), **seen))
        made = make_snapshot(
            root=urn(root),
            at=at,
            assets=[Asset(urn(name), **fields) for name, fields in self.assets.items()],
            edges=self.edges,
            column_edges=self.column_edges,
            histories=histories,
            complete=self.complete,
        )
        return replace(made.reporting(self.reports), **self.extras)

    def diagnose(self, root, column=None, at=NOW, policy=None):
        return diagnose(self.snapshot(root, at), policy or DiagnosisPolicy(), column)


def blamed(diagnosis):
    return {name_of(cause.asset): cause.kind.value for cause in diagnosis.causes}


def why_rejected(diagnosis, name):
    return " ".join(one.reason for one in diagnosis.rejected if one.asset == urn(name))
