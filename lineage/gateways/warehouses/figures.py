"""Turning the rows of a scan's answer into a probe's figures."""

import math
from collections.abc import Sequence
from typing import Any

from lineage.core.observations import ColumnProfile
from lineage.core.probes import Period
from lineage.core.times import DAY
from lineage.gateways.warehouses.scan import BUCKET, FIRST, FUTURE, LAST, OLD, ROWS, UNDATED, Figure, Scan
from lineage.gateways.warehouses.session import Row

MOST_PERIODS = 60
MOST_YEARS = 10
DIGITS = 9


class Figures:
    """`totals` holds the whole table's distinct counts, where the answer has no row for them."""

    def __init__(self, scan: Scan, answer: Sequence[Row], totals: Sequence[int] = ()) -> None:
        self._scan = scan
        self._places = {figure: place for place, figure in enumerate(scan.figures)}
        keyed = {self._bucket(row): row for row in answer}
        whole = keyed.pop("", None)
        self._buckets = [keyed[key] for key in sorted(keyed)] if scan.clock else list(answer)
        days = sorted(keyed.keys() - {UNDATED, OLD, FUTURE})[-MOST_PERIODS:]
        # A stray row from long before the rest would pass for a normal pause.
        self._days = [keyed[day] for day in days if int(days[-1][:4]) - int(day[:4]) <= MOST_YEARS]
        self._old, self._future = ([keyed[key]] if key in keyed else [] for key in (OLD, FUTURE))
        self._distinct = self._distinct_in(whole) if whole else {column.name: 0 for column in scan.counted}
        self._distinct.update(zip((column.name for column in scan.counted), totals, strict=False))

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

    def failures(self, place: int) -> int:
        return self._sum(self._buckets, ("failures", place))

    def columns(self) -> tuple[ColumnProfile, ...]:
        return self._profiles(self._buckets, self._distinct)

    def periods(self) -> tuple[Period, ...]:
        periods = []
        for row in self._days:
            rows, first, last = (int(row[self._places[figure]]) for figure in (ROWS, FIRST, LAST))
            periods.append(Period(first // DAY * DAY, rows, first, last, self._profiles([row], self._distinct_in(row))))
        return tuple(periods)

    def _bucket(self, row: Row) -> str:
        return str(row[self._places[BUCKET]] or "") if self._scan.clock else ""

    def _values(self, rows: Sequence[Row], figure: Figure) -> list[Any]:
        return [row[self._places[figure]] for row in rows]

    def _sum(self, rows: Sequence[Row], figure: Figure) -> int:
        return int(sum(self._values(rows, figure)))

    def _distinct_in(self, row: Row) -> dict[str, int]:
        return {column.name: self._sum([row], ("distinct", column.name)) for column in self._scan.counted}

    def _profiles(self, rows: Sequence[Row], distinct: dict[str, int]) -> tuple[ColumnProfile, ...]:
        total = self._sum(rows, ROWS)
        profiles = []
        for name in (column.name for column in self._scan.profiled):
            share = _rounded((total - self._sum(rows, ("filled", name))) / total) if total else None
            mean, least, most = self._spread(rows, name) if name in self._scan.measured else (None, None, None)
            profiles.append(ColumnProfile(name, share, distinct.get(name), mean=mean, min=least, max=most))
        return tuple(profiles)

    def _spread(self, rows: Sequence[Row], name: str) -> tuple[float | None, float | None, float | None]:
        rows = [row for row in rows if row[self._places["filled", name]]]
        counts, means, lows, highs = (self._values(rows, (kind, name)) for kind in ("filled", "mean", "min", "max"))
        if not rows or None in highs:
            return None, None, None
        # NaN sorts last in warehouses: it hides the maximum, but not the minimum.
        least = _finite(min((low for low in map(float, lows) if not math.isnan(low)), default=None))
        most = None if any(map(math.isnan, highs)) else _finite(max(highs))
        if least is None or most is None or any(_finite(mean) is None for mean in means):
            return None, least, most
        total = sum(counts)
        mean = math.fsum(float(mean) * (count / total) for mean, count in zip(means, counts, strict=True))
        # Where values cancel out, what is left of the mean may be nothing but the order of summation.
        if scale := max(abs(least), abs(most)):
            mean = round(mean, DIGITS + 3 - math.floor(math.log10(scale)))
        return _finite(_rounded(mean)), least, most


def _finite(value: Any) -> float | None:
    # Adding zero turns -0.0, which MIN and MAX may give for 0.0, into 0.0.
    return float(value) + 0.0 if value is not None and math.isfinite(value) else None


def _rounded(value: float) -> float:
    """Twice, as means of prices often lie exactly halfway, where the least noise would decide."""
    return float(f"{float(f'{value:.{DIGITS + 3}g}'):.{DIGITS}g}")
