"""What the other sources did on the same days. Business moves them together, and a fault moves one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median

from lineage.investigation.series.days import Series, real_days
from lineage.investigation.series.statistics import Usual, fit_usual, is_regular
from lineage.investigation.sources.figures import Figures, log_ratio

# Another source shares a move if it moved the same way by at least this part of it.
MIN_SHARED_PART = 0.45
MIN_SHARED_PART_OF_RISE = 0.3
# Fewer rows a day than this are too noisy to measure demand by.
MIN_ROWS_PER_DAY = 25


@dataclass(frozen=True)
class Gauge:
    """A figure by day that follows how busy the business was: a source's rows, or the sum of one of its amounts."""

    figures: Figures
    values: Series
    usual: Usual
    is_of_rows: bool

    def moved(self, days: Sequence[int]) -> float:
        """How far the days are from the usual, as the logarithm of a ratio."""
        return log_ratio(self.usual.ratio(days, self.values))

    def shares_move(self, days: Sequence[int], size: float) -> bool:
        """Whether it moved the same way on these days. `size` is the logarithm of the other's move."""
        seen = [day for day in days if day in self.values]
        if len(seen) < len(days) / 2:
            return False
        surprise = abs(self.usual.surprise(seen, self.values))
        min_part = MIN_SHARED_PART_OF_RISE if size > 0 and surprise >= 3 else MIN_SHARED_PART
        # A source has many amounts, so one of them moves a little by chance more often than its rows do.
        min_surprise = 1.5 if self.is_of_rows else 3
        return self.moved(seen) / size >= min_part and surprise >= min_surprise


class Witnesses:
    def __init__(self, all_figures: Sequence[Figures]) -> None:
        self.gauges = [gauge for figures in all_figures for gauge in _gauges(figures)]

    def sharing(
        self, figures: Figures | None, days: Sequence[int], ratio: float, *, missed_rows: float = 0
    ) -> list[str]:
        """The names of the sources, loaded apart from this one, that moved the same way."""
        size = log_ratio(ratio)
        names = []
        for gauge in self.gauges:
            other = gauge.figures
            if other is figures or not gauge.shares_move(days, size):
                continue
            # Lines that are dated by their order lose their day when the order is lost. That is no second witness.
            is_child = figures is not None and _is_dated_by(other, figures)
            if figures and is_child and has_orphans_of_missing_rows(figures, other, days, missed_rows):
                continue
            names.append(other.source.name)
        return list(dict.fromkeys(names))

    def demand(self, figures: Figures) -> Series:
        """By day, how busy the other sources were, with 1 for as usual."""
        gauges = self._demand_gauges(figures)
        days = {day for gauge in gauges for day in gauge.values}
        demand = {}
        for day in days:
            demand[day] = median(gauge.usual.ratio([day], gauge.values) for gauge in gauges if day in gauge.values)
        return demand

    def closest(self, figures: Figures, bad_days: Sequence[int]) -> Figures | None:
        """The source whose rows rise and fall most like this one's on its sound days."""
        own = next((gauge for gauge in self.gauges if gauge.figures is figures and gauge.is_of_rows), None)
        if own is None:
            return None

        def scatter(other: Gauge) -> float:
            days = [day for day in own.values if day in other.values and day not in bad_days]
            return median([abs(own.moved([day]) - other.moved([day])) for day in days] or [inf])

        closest = min(self._demand_gauges(figures), key=scatter, default=None)
        return closest.figures if closest else None

    def _demand_gauges(self, figures: Figures) -> list[Gauge]:
        gauges = [
            gauge
            for gauge in self.gauges
            if gauge.is_of_rows
            and gauge.figures is not figures
            and not _is_dated_by(gauge.figures, figures)
            and median(gauge.values.values()) >= MIN_ROWS_PER_DAY
        ]
        parents = [gauge for gauge in self.gauges if gauge.is_of_rows and _is_dated_by(figures, gauge.figures)]
        return parents or gauges


def has_orphans_of_missing_rows(parent: Figures, child: Figures, days: Sequence[int], missed_rows: float) -> bool:
    """Whether an undated child has about as many rows without a parent as the missing parents would have had."""
    parents = sum(parent.rows[day] for day in real_days(parent.rows))
    per_parent = sum(child.rows[day] for day in real_days(child.rows)) / max(parents, 1)
    orphans = child.strays_on(days)
    return not child.source.is_large and missed_rows > 0 and orphans >= 0.5 * missed_rows * per_parent > 0


def _is_dated_by(child: Figures, parent: Figures) -> bool:
    return child.source.dated_by is not None and child.source.dated_by[1] is parent.source


def _gauges(figures: Figures) -> Iterator[Gauge]:
    if figures.usual is None or figures.source.is_snapshot:
        return
    days = [day for day in figures.days if figures.arrived(day) > 0.5]
    rows = {day: figures.rows.get(day, 0) / figures.arrived(day) for day in days}
    if rows and not is_regular(list(rows.values())):
        yield Gauge(figures, rows, figures.usual, is_of_rows=True)
    yield from _amount_gauges(figures, days)


def _amount_gauges(figures: Figures, days: list[int]) -> Iterator[Gauge]:
    for column in figures.source.columns:
        sums = figures.of("sum", column)
        values = {day: sums[day] / figures.arrived(day) for day in days if sums.get(day, 0) > 0}
        if usual := fit_usual(values, days, are_counts=False):
            yield Gauge(figures, values, usual, is_of_rows=False)
