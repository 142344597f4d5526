"""One scan of a source: its rows, nulls, amounts and the shape of its keys, by day."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import log
from statistics import median

from lineage.core.times import DAY, HOUR
from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import time_columns
from lineage.investigation.series.days import OLD, UNDATED, Series, real_days
from lineage.investigation.series.measures import clock_for
from lineage.investigation.series.period import MAX_DAYS_AHEAD, bucket_of
from lineage.investigation.series.statistics import Usual, quantile, usual_before_any_step
from lineage.investigation.sources.source import Source

# A figure's kind, and its column.
Name = tuple[str, str]
ROWS = ("rows", "")
# Postgres takes 1,664 values in a SELECT.
MAX_FIGURES_PER_QUERY = 1200
# Rows may still arrive for this many days.
MAX_DELAY_DAYS = 8
MIN_ROWS_PER_DAY = 10
# A load may be this late on any day.
GRACE = 2 * HOUR
# Without load times, last night's load is taken to have run by this time of day.
LOADED_BY = 6 * HOUR


@dataclass(frozen=True)
class Figures:
    source: Source
    values: dict[Name, Series]
    # The figures of the source that dates its rows, if another does.
    parent: "Figures | None" = None
    # Strays are rows without a day. This says whether a load time or an id could put them on days.
    are_strays_placed: bool = False

    def of(self, kind: str, column: str = "") -> Series:
        return self.values.get((kind, column), {})

    @property
    def rows(self) -> Series:
        return self.of("rows")

    @cached_property
    def days(self) -> range:
        """The whole days since its first row. A table's very first day may be a part of one."""
        period = self.source.case.period
        seen = real_days(self.rows)
        if self.rows.get(OLD) or (self.source.is_large and seen and seen[0] < period.start + 7):
            return period.whole_days
        return range(seen[0] + 1 if seen else period.today, period.today)

    @cached_property
    def usual(self) -> Usual | None:
        """Its usual rows by day, once they have all arrived."""
        newest = max(self.rows, default=0)
        settled = {day: self.rows.get(day, 0.0) for day in self.days if day <= newest and self.arrived(day) > 0.9}
        return usual_before_any_step(settled, range(self.source.case.period.start, self.days.stop + MAX_DAYS_AHEAD + 1))

    @property
    def is_thin_dimension(self) -> bool:
        """A dimension that gains too few rows a day for their mix to mean anything. Its faults show in joins to it."""
        return (
            self.source.is_dimension and median([self.rows.get(day, 0) for day in self.days] or [0]) < MIN_ROWS_PER_DAY
        )

    def strays_on(self, days: Sequence[int]) -> float:
        """How many of its rows without a day may be of these days."""
        if self.are_strays_placed:
            return sum(self.of("strays").get(day, 0) for day in days)
        return self.rows.get(UNDATED, 0)

    @property
    def has_ordered_ids(self) -> bool:
        """Whether its ids are sequential, so that each day has most of the ids between its first and its last."""
        spans = self.of("span")
        densities = [self.rows[day] / spans[day] for day in real_days(spans) if spans[day] and self.rows[day] > 1]
        return len(densities) >= 7 and median(densities) >= 0.5

    def arrived(self, day: int) -> float:
        """The share of a day's rows that has usually been loaded by its present age."""
        age = self.source.case.period.today - day
        if self.source.case.period.is_archive:
            return 0.0 if age <= 0 else 1.0
        if self.arrivals and age < len(self.arrivals):
            return self.arrivals[age]
        is_early = self.source.case.period.at % DAY < LOADED_BY
        return 0.0 if age <= 0 or (age == 1 and is_early) else 1.0

    @cached_property
    def arrivals(self) -> list[float]:
        """The share of a day's rows that has usually been loaded, by the day's age.

        Empty without load times, or where each load writes them anew for all rows.
        """
        today = self.source.case.period.today
        days = [day for day in real_days(self.rows) if today - 28 <= day < today - MAX_DELAY_DAYS // 2]
        if not days or ("arrived", "0") not in self.values:
            # Lines come with their order.
            return self.parent.arrivals if self.parent else []
        shares = [self._shares_arrived(age, days) for age in range(MAX_DELAY_DAYS)]
        if median(shares[-1]) < 0.5:
            return []
        arrivals = [quantile(of_age, 0.35) for of_age in shares]
        return [] if self._restates_recent_days(arrivals, days) else arrivals

    def _shares_arrived(self, age: int, days: Sequence[int]) -> list[float]:
        return [self.of("arrived", str(age))[day] / self.rows[day] for day in days]

    def _restates_recent_days(self, arrivals: Sequence[float], days: Sequence[int]) -> bool:
        """A feed that reloads its last days stamps each row with its last load, so the newest day seems early."""
        typical_rows = median(self.rows[day] for day in days)
        newest = max(day for day in real_days(self.rows) if self.rows[day] >= typical_rows / 2)
        leads = [self.of("arrived", str(age))[newest] / typical_rows - share for age, share in enumerate(arrivals)]
        return sum(lead > 0.5 for lead in leads) >= 2 or leads[2] > 0.5 > arrivals[2]


def log_ratio(ratio: float) -> float:
    """The logarithm of a ratio, which stays finite for a day with no rows."""
    return log(max(ratio, 0.01))


def read_figures(source: Source, *, start: int | None = None) -> Figures | None:
    case = source.case
    expressions = dict(_aggregates(source))
    day = case.period.bucket(source.clock, start) if source.clock else "NULL"
    columns = [*source.columns, *time_columns(source.step), *filter(None, [source.key])]
    values: dict[Name, Series] = defaultdict(dict)
    names = iter(expressions)
    while batch := list(islice(names, MAX_FIGURES_PER_QUERY)):
        aggregates = ", ".join(expressions[name] for name in batch)
        rows = source.rows(columns, start=start)
        sql = f"SELECT {day}, {aggregates} FROM {rows}" + (" GROUP BY 1" if source.clock else "")
        answer = case.asker.ask(source.asset, "rows by day" if start is None else "rows of earlier months", sql)
        if answer is None:
            return None
        for bucket, *cells in answer.rows:
            for name, cell in zip(batch, cells, strict=True):
                values[name][bucket_of(bucket) if source.clock else UNDATED] = to_float(cell)
    return Figures(source, dict(values))


def _aggregates(source: Source) -> Iterator[tuple[Name, str]]:
    yield ROWS, "COUNT(*)"
    for column in dict.fromkeys([*source.columns, *time_columns(source.step)]):
        yield ("nulls", column), _count(f"{source.sql(column)} IS NULL")
    if source.clock is None:
        yield from ((("sum", column), _sum(source, column)) for column in source.columns if source.is_amount(column))
        return
    for column in source.columns:
        if source.is_amount(column):
            yield from _amount_aggregates(source, column)
        elif column in source.join_keys:
            yield from _key_aggregates(source, column)
        if source.holds(column) == "text":
            yield ("blanks", column), _count(f"{source.sql(column)} = ''")
    yield from _id_aggregates(source)
    yield from _arrival_aggregates(source)


def _amount_aggregates(source: Source, column: str) -> Iterator[tuple[Name, str]]:
    name = source.sql(column)
    value = source.case.dialect.as_float.format(name)
    size = f"NULLIF(ABS({value}), 0)"
    yield ("sum", column), _sum(source, column)
    yield ("zeros", column), _count(f"{name} = 0")
    yield ("negatives", column), _count(f"{name} < 0")
    # Logarithms, so that one large row does not move the day and a change of unit is a plain step.
    yield ("log", column), f"AVG(LN({size}))"
    yield ("log squared", column), f"AVG(LN({size}) * LN({size}))"
    # An extreme is some row's value, so only its rough size comes back.
    yield ("top", column), f"CEIL(LN(MAX({size})) * 2) / 2"
    yield ("bottom", column), f"FLOOR(LN(MIN({size})) * 2) / 2"


def _key_aggregates(source: Source, column: str) -> Iterator[tuple[Name, str]]:
    name = source.sql(column)
    if source.holds(column) == "text":
        yield ("length", column), source.case.dialect.mean.format(f"LENGTH({name})")
        yield ("upper case", column), _count(f"{name} <> LOWER({name})")
        yield ("lower case", column), _count(f"{name} <> UPPER({name})")
        yield ("spaces", column), _count(f"{name} <> TRIM({name})")
    elif source.holds(column) == "number" and not source.is_sensitive(column):
        value = source.case.dialect.as_float.format(name)
        # Rounded, or a day with one row would give its key away.
        yield ("length", column), f"FLOOR(AVG(LN(ABS({value}) + 1)) * 20) / 20"


def _id_aggregates(source: Source) -> Iterator[tuple[Name, str]]:
    """The span from a day's first id to its last, for a key of whole numbers."""
    if not source.key:
        return
    stored = source.step.stored(source.key)
    if stored and stored.whole and not source.is_sensitive(source.key):
        key = source.case.dialect.as_float.format(source.sql(source.key))
        yield ("span", ""), f"MAX({key}) - MIN({key}) + 1"


def _arrival_aggregates(source: Source) -> Iterator[tuple[Name, str]]:
    if source.load_column and source.clock:
        for age in range(MAX_DELAY_DAYS):
            yield ("arrived", str(age)), _count(had_arrived(source, age))


def had_arrived(source: Source, age: int) -> str:
    """True of a row that had been loaded when its day was as old as the day `age` days ago is now."""
    dialect = source.case.dialect
    loaded = clock_for(dialect, source.step, source.load_column)
    assert loaded is not None
    assert source.clock is not None
    seconds = (age * DAY + source.case.period.at % DAY - GRACE) // 1000
    return f"{loaded.utc} <= {dialect.plus_seconds.format(dialect.from_date.format(source.clock.day), seconds)}"


def _sum(source: Source, column: str) -> str:
    return f"SUM({source.case.dialect.as_float.format(source.sql(column))})"


def _count(condition: str) -> str:
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"
