"""The one query of a probe, and the queries with which a person can repeat each of its figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from lineage.core.probes import ProbeSql
from lineage.core.times import DAY, HOUR
from lineage.gateways.warehouses.queries import all_of, select
from lineage.gateways.warehouses.tables import Table, TableColumn
from lineage.sql.clocks import Clock
from lineage.sql.dialects import SQLITE

# Bounds the answer: older rows share one bucket.
MAX_DAILY_BUCKETS = 20_000
# Rows are grouped by day. These three special buckets are dates too, but too old to be any row's own bucket.
UNDATED = "1900-01-01"
OLD = "1900-01-02"
FUTURE = "1900-01-03"
# A figure's kind, and the name of its column or the position of its check.
Figure = tuple[str, str | int]
BUCKET: Figure = ("bucket", "")
ROWS: Figure = ("rows", "")
FIRST: Figure = ("first", "")
LAST: Figure = ("last", "")


@dataclass(frozen=True)
class Window:
    """The time that a probe is about, and the time at which it runs."""

    at: int
    now: int

    @property
    def is_past(self) -> bool:
        return self.at < self.now - HOUR

    @property
    def future(self) -> int:
        """Rows after this are dated in the future. The day's margin is for local times stored without their zone."""
        return self.now + DAY

    @property
    def end(self) -> int:
        return self.at if self.is_past else self.future

    @property
    def old(self) -> int:
        """Rows up to this time share the OLD bucket. It is the last millisecond of a day."""
        return (self.end // DAY - MAX_DAILY_BUCKETS) * DAY - 1


@dataclass(frozen=True)
class Scan:
    table: Table
    window: Window
    partition: str
    clock: Clock | None
    profiled: tuple[TableColumn, ...]
    # The names of the columns that get a mean and a range.
    measured: frozenset[str]
    # The columns whose distinct values are counted.
    counted: tuple[TableColumn, ...]
    # The condition that a failing row meets, by the check's position in the rule.
    violations: dict[int, str]

    @cached_property
    def figures(self) -> dict[Figure, str]:
        """What the query selects, in order."""
        return dict(self._figures())

    @property
    def where(self) -> str:
        return all_of(self.partition, self._exclude_later_rows(self.clock))

    @property
    def needs_totals(self) -> bool:
        """Distinct counts of days do not add up, and without ROLLUP the whole table's take a second statement."""
        return bool(self.counted and self.clock and not self.table.dialect.has_rollup)

    def statement(self) -> str:
        dialect = self.table.dialect
        values = [f"{column.quoted} AS {alias}" for column, alias in self._aliases.items()]
        values += [f"CASE WHEN {test} THEN 1 END AS hw_check_{position}" for position, test in self.violations.items()]
        if self.clock is None:
            rows = dialect.sql(select(values, self.table.quoted, self.partition))
            return dialect.sql(select(self.figures.values(), f"({rows}) AS hw_rows"))
        rows = dialect.sql(select([*values, f"{self.clock.value} AS hw_time"], self.table.quoted, self.partition))
        timed = self.clock.on("hw_time")
        source = f"({rows}{dialect.fence if timed.is_parsed else ''}) AS hw_timed"
        rows = dialect.sql(select(["*", f"{self._bucket(timed)} AS hw_day"], source, self._exclude_later_rows(timed)))
        query = select(self.figures.values(), f"({rows}) AS hw_rows")
        day = exp.column("hw_day")
        rolled_up = self.counted and dialect.has_rollup
        query.set("group", exp.Group(expressions=[exp.Rollup(expressions=[day]) if rolled_up else day]))
        return dialect.sql(query)

    def query(self, *values: str) -> str:
        """A query of these values, over the same rows as the probe."""
        return self.table.dialect.sql(select(values, self.table.quoted, self.where))

    def reproduction(self, *, last_day_is_cut: bool) -> ProbeSql:
        columns = tuple((column.name, column.quoted) for column in self.profiled)
        if self.clock is None:
            return ProbeSql(self.table.quoted, self.where, columns=columns)
        clock = self.clock
        dialect = self.table.dialect
        source = self.table.quoted
        is_due = f"{clock.value} <= {clock.literal(self.window.end)}"
        is_future = f"{clock.value} > {clock.literal(self.window.future)}"
        return ProbeSql(
            table=source,
            where=self.where,
            day=f"CASE WHEN {is_due} THEN {clock.day} END" if last_day_is_cut else clock.day,
            newest=dialect.sql(select([clock.on(f"MAX({clock.value})").shown], source, self.partition, is_due)),
            future=dialect.sql(select(["COUNT(*)"], source, self.partition, is_future)),
            columns=columns,
        )

    @cached_property
    def _aliases(self) -> dict[TableColumn, str]:
        return {
            column: f"hw_{position}" for position, column in enumerate(dict.fromkeys((*self.profiled, *self.counted)))
        }

    def _figures(self) -> Iterator[tuple[Figure, str]]:
        dialect = self.table.dialect
        yield ROWS, "COUNT(*)"
        if self.clock:
            yield BUCKET, "hw_day"
            yield FIRST, self.clock.on("MIN(hw_time)").millis
            yield LAST, self.clock.on("MAX(hw_time)").millis
        for column, alias in self._aliases.items():
            yield ("filled", column.name), f"COUNT({alias})"
            if column in self.counted:
                yield ("distinct", column.name), f"COUNT(DISTINCT {dialect.spillable.format(alias)})"
            if column.name in self.measured:
                for kind, template in (("mean", dialect.mean), ("min", "MIN({0})"), ("max", "MAX({0})")):
                    value = template.format(alias)
                    if dialect is SQLITE:
                        # Any column may hold text, which sorts last and must stay in the warehouse.
                        value = f"CASE WHEN typeof(MAX({alias})) IN ('integer', 'real') THEN {value} END"
                    yield (kind, column.name), value
        for position in self.violations:
            yield ("failures", position), f"COUNT(hw_check_{position})"

    def _exclude_later_rows(self, clock: Clock | None) -> str:
        """For a probe of the past, leaves out the rows that came later. Undated and future rows still count."""
        if clock is None or not self.window.is_past:
            return ""
        time = clock.value
        end = clock.literal(self.window.end)
        future = clock.literal(self.window.future)
        return f"({time} <= {end} OR {time} > {future} OR {time} IS NULL)"

    def _bucket(self, clock: Clock) -> str:
        undated, old, future = map(self.table.dialect.date_literal.format, (UNDATED, OLD, FUTURE))
        return (
            f"CASE WHEN {clock.value} IS NULL THEN {undated} "
            f"WHEN {clock.value} <= {clock.literal(self.window.old)} THEN {old} "
            f"WHEN {clock.value} > {clock.literal(self.window.future)} THEN {future} ELSE {clock.day} END"
        )
