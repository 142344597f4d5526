"""Turning the rows of a scan's answer into a probe's figures."""

import math
from collections.abc import Sequence
from typing import Any

from lineage.core.observations import ColumnProfile
from lineage.core.probes import Period
from lineage.core.times import DAY
from lineage.gateways.warehouses.scan import BUCKET, FIRST, FUTURE, LAST, OLD, ROWS, UNDATED, Figure, Scan
from lineage.gateways.warehouses.session import Row

MAX_DAYS = 60
MAX_YEARS_BACK = 10
SIGNIFICANT_DIGITS = 9


class Figures:
    """`totals` holds the whole table's distinct counts, where the answer has no row for them."""

    def __init__(self, scan: Scan, answer: Sequence[Row], totals: Sequence[int] = ()) -> None:
        self._scan = scan
        self._positions = {figure: position for position, figure in enumerate(scan.figures)}
        by_bucket = {self._bucket(row): row for row in answer}
        whole_table = by_bucket.pop("", None)
        self._buckets = [by_bucket[key] for key in sorted(by_bucket)] if scan.clock else list(answer)
        self._days = _recent_days(by_bucket)
        self._old = [by_bucket[OLD]] if OLD in by_bucket else []
        self._future = [by_bucket[FUTURE]] if FUTURE in by_bucket else []
        counted = [column.name for column in scan.counted]
        self._distinct = self._distinct_in(whole_table) if whole_table else dict.fromkeys(counted, 0)
        self._distinct.update(zip(counted, totals, strict=False))

    @property
    def rows(self) -> int:
        return self._sum(self._buckets, ROWS)

    @property
    def future_rows(self) -> int:
        return self._sum(self._future, ROWS)

    @property
    def newest(self) -> int | None:
        times = [_finite(time) for time in self._values(self._days or self._old, LAST)]
        return max((int(time) for time in times if time is not None), default=None)

    @property
    def last_day_is_cut(self) -> bool:
        """Whether the day on which the future starts has rows on both sides of that moment."""
        first = _finite(next(iter(self._values(self._future, FIRST)), None))
        newest = self.newest
        return first is not None and newest is not None and first // DAY == newest // DAY

    def failures(self, position: int) -> int:
        """How many rows fail the check at this position in the rule."""
        return self._sum(self._buckets, ("failures", position))

    def columns(self) -> tuple[ColumnProfile, ...]:
        return self._profiles(self._buckets, self._distinct)

    def periods(self) -> tuple[Period, ...]:
        periods = []
        for row in self._days:
            rows, first, last = (int(row[self._positions[figure]]) for figure in (ROWS, FIRST, LAST))
            periods.append(Period(first // DAY * DAY, rows, first, last, self._profiles([row], self._distinct_in(row))))
        return tuple(periods)

    def _bucket(self, row: Row) -> str:
        return str(row[self._positions[BUCKET]] or "") if self._scan.clock else ""

    def _values(self, rows: Sequence[Row], figure: Figure) -> list[Any]:
        return [row[self._positions[figure]] for row in rows]

    def _sum(self, rows: Sequence[Row], figure: Figure) -> int:
        return int(sum(self._values(rows, figure)))

    def _distinct_in(self, row: Row) -> dict[str, int]:
        return {column.name: self._sum([row], ("distinct", column.name)) for column in self._scan.counted}

    def _profiles(self, rows: Sequence[Row], distinct: dict[str, int]) -> tuple[ColumnProfile, ...]:
        total = self._sum(rows, ROWS)
        profiles = []
        for name in (column.name for column in self._scan.profiled):
            null_rate = _rounded((total - self._sum(rows, ("filled", name))) / total) if total else None
            mean, lowest, highest = (
                self._mean_and_range(rows, name) if name in self._scan.measured else (None, None, None)
            )
            profiles.append(ColumnProfile(name, null_rate, distinct.get(name), mean=mean, min=lowest, max=highest))
        return tuple(profiles)

    def _mean_and_range(self, rows: Sequence[Row], name: str) -> tuple[float | None, float | None, float | None]:
        """A column's mean, minimum and maximum over these buckets."""
        rows = [row for row in rows if row[self._positions["filled", name]]]
        maximums = self._values(rows, ("max", name))
        if not rows or None in maximums:
            return None, None, None
        lowest, highest = _overall_range(self._values(rows, ("min", name)), maximums)
        means = self._values(rows, ("mean", name))
        if lowest is None or highest is None or any(_finite(mean) is None for mean in means):
            return None, lowest, highest
        counts = self._values(rows, ("filled", name))
        return _weighted_mean(means, counts, scale=max(abs(lowest), abs(highest))), lowest, highest


def _recent_days(by_bucket: dict[str, Row]) -> list[Row]:
    days = sorted(by_bucket.keys() - {UNDATED, OLD, FUTURE})[-MAX_DAYS:]
    # A stray row from long before the rest would make a long pause in loading look normal.
    return [by_bucket[day] for day in days if int(days[-1][:4]) - int(day[:4]) <= MAX_YEARS_BACK]


def _overall_range(minimums: list[Any], maximums: list[Any]) -> tuple[float | None, float | None]:
    """NaN sorts last in warehouses: it hides the maximum, but not the minimum."""
    lowest = _finite(min((value for value in map(float, minimums) if not math.isnan(value)), default=None))
    highest = None if any(map(math.isnan, maximums)) else _finite(max(maximums))
    return lowest, highest


def _weighted_mean(means: list[Any], counts: list[Any], *, scale: float) -> float | None:
    total = sum(counts)
    mean = math.fsum(float(mean) * (count / total) for mean, count in zip(means, counts, strict=True))
    # Where values cancel out, the last digits depend only on the order of summation, so they are dropped.
    if scale:
        mean = round(mean, SIGNIFICANT_DIGITS + 3 - math.floor(math.log10(scale)))
    return _finite(_rounded(mean))


def _finite(value: Any) -> float | None:
    # Adding zero turns -0.0, which MIN and MAX may give for 0.0, into 0.0.
    return float(value) + 0.0 if value is not None and math.isfinite(value) else None


def _rounded(value: float) -> float:
    """Rounds twice: means of prices often lie exactly halfway, where floating-point noise would pick the direction."""
    without_noise = float(f"{value:.{SIGNIFICANT_DIGITS + 3}g}")
    return float(f"{without_noise:.{SIGNIFICANT_DIGITS}g}")
