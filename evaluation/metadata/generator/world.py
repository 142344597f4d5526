"""The ground truth of one case: the assets of a pipeline, their builds, and what is wrong with them.

These objects hash by identity, so the order of a set of them differs between runs. Iterate only over lists and dicts.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Literal

from lineage.core.kinds import Kind
from lineage.core.times import DAY, MINUTE, weekday

Role = Literal["id", "measure", "category"]
Form = Literal["table", "view", "dashboard"]
Schedule = Literal["daily", "weekdays", "hourly", "weekly"]
Signal = Literal["runs", "operations", "profiles"]

HISTORY_DAYS = 32
WEEKLY_HISTORY_DAYS = 84
COLUMN_KINDS = (Kind.NULL_RATE, Kind.DISTRIBUTION)
SIGNAL_OF: dict[Kind, Signal] = {
    Kind.JOB_FAILED: "runs",
    Kind.FRESHNESS: "operations",
    Kind.VOLUME: "profiles",
    Kind.NULL_RATE: "profiles",
    Kind.DISTRIBUTION: "profiles",
}


@dataclass(eq=False)
class Column:
    name: str
    role: Role
    nulls: float = 0.0
    # A measure's mean, or a category's number of values.
    level: float = 0.0
    sources: list[tuple["Node", "Column"]] = field(default_factory=list)


@dataclass(eq=False)
class Check:
    """A data test. Its kind is ASSERTION_FAILED when nothing says what it tests."""

    kind: Kind
    column: Column | None = None


@dataclass(frozen=True)
class Defect:
    """What is wrong with one build. `size` is a share of nulls, or a factor on rows or values."""

    kind: Kind
    column: Column | None = None
    size: float = 0.0
    # load: only the rows of the latest load are affected. range: only the minimum changes.
    # few_rows: too few rows are affected for a profile to show it. check: a data test failed.
    how: Literal["", "load", "range", "few_rows", "dropped", "renamed", "narrowed", "check"] = ""


@dataclass(eq=False)
class Effect:
    """A defect on one asset, from its start to its end. If `because` is empty, the defect started on this asset."""

    node: "Node"
    defect: Defect
    began: int
    because: list["Effect"]
    ended: int | None = None

    @property
    def kind(self) -> Kind:
        return self.defect.kind

    @property
    def is_check(self) -> bool:
        return self.defect.how == "check"

    @property
    def visible(self) -> bool:
        """Whether the catalog gets any record that shows it."""
        if self.is_check:
            return True
        if self.kind == Kind.SCHEMA_CHANGE:
            return self.node.form == "table"
        return self.defect.how != "few_rows" and SIGNAL_OF[self.kind] in self.node.signals

    @cached_property
    def entered_at(self) -> frozenset["Node"]:
        """The assets on which the faults behind this effect were planted."""
        return frozenset(node for cause in self.because for node in cause.entered_at) or frozenset([self.node])


@dataclass(eq=False)
class Build:
    at: int
    # A missed build leaves no run behind.
    outcome: Literal["built", "failed", "skipped", "missed"] = "built"
    effects: list[Effect] = field(default_factory=list)


@dataclass(frozen=True)
class Clock:
    today: int
    ingested: int
    asked: int


@dataclass(eq=False)
class Node:
    """An asset. `salt` seeds the random draws for its build times, profiles and records."""

    clock: Clock
    salt: int
    # Steps from the asset asked about. A parent's is always higher.
    level: int
    name: str = ""
    form: Form = "table"
    builder: Literal["", "airflow", "dbt"] = ""
    # The first parent gives the rows; the others are joined to it.
    parents: list["Node"] = field(default_factory=list)
    # It also reads yesterday's data of these: itself, or descendants. They make the cycles, and pass on no defect.
    feedback: list["Node"] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    # A column that no other asset reads.
    spare: Column | None = None
    has_column_lineage: bool = True
    schedule: Schedule = "daily"
    due: int = 0
    growth: Literal["per_day", "cumulative", "slow"] = "slow"
    signals: set[Signal] = field(default_factory=set)
    checks: list[Check] = field(default_factory=list)
    # Whether a failed check stops the builds of the assets that read this one.
    checks_block_readers: bool = False
    has_usage: bool = False
    # The factor on its reads, and for how many days now.
    usage_change: tuple[float, int] = (1.0, 0)
    alarming: bool = False
    widened_at: int | None = None
    altered_at: int | None = None
    effects: list[Effect] = field(default_factory=list)

    @property
    def observed(self) -> bool:
        return bool(self.signals or self.checks)

    @cached_property
    def builds(self) -> list[Build]:
        """Every scheduled build, at first without defects. An hourly table has one build for each whole day."""
        rng = Random(self.salt)
        today = self.clock.today
        length = WEEKLY_HISTORY_DAYS if self.schedule == "weekly" else HISTORY_DAYS
        days = [day for day in range(today - length * DAY, today + 1, DAY) if self._runs_on(weekday(day))]
        times = [day + self.due + rng.randrange(6 * MINUTE) for day in days]
        return [Build(at) for at in times if at + 20 * MINUTE < self.clock.ingested]

    def _runs_on(self, day: int) -> bool:
        return {"weekdays": day < 5, "weekly": day == self.salt % 7}.get(self.schedule, True)

    def builds_until(self, at: int) -> list[Build]:
        return self.builds[: bisect_right(self.builds, at, key=lambda build: build.at)]

    def last_built(self, at: int) -> Build | None:
        return next((build for build in reversed(self.builds_until(at)) if build.outcome == "built"), None)

    def effects_at(self, at: int) -> list[Effect]:
        """What a reader gets at that time: the effects of the latest build, and of the last one that wrote data."""
        if not (past := self.builds_until(at)):
            return []
        written = self.last_built(at)
        return past[-1].effects + (written.effects if written and written is not past[-1] else [])


@dataclass(eq=False)
class World:
    clock: Clock
    # The asset asked about comes first, and every parent after its children.
    nodes: list[Node]

    @property
    def asked(self) -> Node:
        return self.nodes[0]

    def nearest_observed(self) -> list[Node]:
        """The asset asked about if anything observes it, else its nearest observed ancestors."""
        visited = [self.asked]
        for node in visited:
            if not node.observed:
                visited += [parent for parent in (*node.parents, *node.feedback) if parent not in visited]
        return [node for node in visited if node.observed]
