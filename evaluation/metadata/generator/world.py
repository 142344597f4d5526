"""The ground truth of one case. These objects hash by identity, so anything iterated is a list or a dict."""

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
    # load: only the period's rows. range: only the extremes. few_rows: too few for a profile to show.
    how: Literal["", "load", "range", "few_rows", "dropped", "renamed", "narrowed", "check"] = ""


@dataclass(eq=False)
class Effect:
    """A defect for as long as it lasts on one asset. With nothing in `because`, it entered here."""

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
        """Whether the catalog is told of it."""
        if self.is_check:
            return True
        if self.kind == Kind.SCHEMA_CHANGE:
            return self.node.form == "table"
        return self.defect.how != "few_rows" and SIGNAL_OF[self.kind] in self.node.signals

    @cached_property
    def entered_at(self) -> frozenset["Node"]:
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
    clock: Clock
    salt: int
    # Steps from the asset asked about. A parent's is always higher.
    level: int
    name: str = ""
    form: Form = "table"
    builder: Literal["", "airflow", "dbt"] = ""
    # The first parent gives the rows; the others are joined to it.
    parents: list["Node"] = field(default_factory=list)
    # Itself or a descendant, as of the day before. These make the cycles, and carry no defect.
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
    # Whether a failed check stops its children's builds.
    gates: bool = False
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
        """Every scheduled build, good until something says otherwise. An hourly table's stands for its whole day."""
        rng = Random(self.salt)
        today = self.clock.today
        length = WEEKLY_HISTORY_DAYS if self.schedule == "weekly" else HISTORY_DAYS
        days = [day for day in range(today - length * DAY, today + 1, DAY) if self._runs_on(weekday(day))]
        times = [day + self.due + rng.randrange(6 * MINUTE) for day in days]
        return [Build(at) for at in times if at + 20 * MINUTE < self.clock.ingested]

    def _runs_on(self, day: int) -> bool:
        return {"weekdays": day < 5, "weekly": day == self.salt % 7}.get(self.schedule, True)

    def until(self, at: int) -> list[Build]:
        return self.builds[: bisect_right(self.builds, at, key=lambda build: build.at)]

    def last_built(self, at: int) -> Build | None:
        return next((build for build in reversed(self.until(at)) if build.outcome == "built"), None)

    def state(self, at: int) -> list[Effect]:
        """What a reader meets: the latest attempt's trouble, and the defects of the data last written."""
        if not (past := self.until(at)):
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

    def stand_ins(self) -> list[Node]:
        """The asset asked about if anything observes it, else its nearest observed ancestors."""
        met = [self.asked]
        for node in met:
            if not node.observed:
                met += [parent for parent in (*node.parents, *node.feedback) if parent not in met]
        return [node for node in met if node.observed]
