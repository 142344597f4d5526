"""Reasons in the calendar for a day that is unlike the others."""

from collections.abc import Callable, Sequence
from math import log
from statistics import median

from lineage.investigation.series.days import Series, date_of, month_start
from lineage.investigation.sources.figures import Figures, read_figures

MAX_MONTHLY_RUN_DAYS = 4
MONTHS_BACK = 3


class Calendar:
    def __init__(self, figures: Figures) -> None:
        self._figures = figures
        self._earlier_months: Figures | None = None

    def holiday(self, days: Sequence[int]) -> str:
        """The holiday's name, if each of the days is a holiday or next to one."""
        holidays = self._figures.source.case.holidays
        names = [holidays[day] for day in days if day in holidays]
        is_near = all(any(day + step in holidays for step in (-1, 0, 1)) for day in days)
        return " and ".join(dict.fromkeys(names)) if is_near else ""

    def is_monthly(self, days: Sequence[int], series_of: Callable[[Figures], Series]) -> bool:
        """Whether most earlier months moved the same way on the same days, counted from either end of the month."""
        if len(days) > MAX_MONTHLY_RUN_DAYS:
            return False
        start = month_start(days[0] - 31 * MONTHS_BACK) - 7
        figures = self._read_earlier_months()
        series = series_of(figures) if figures else {}
        first_day = min((day for day in series if day >= start), default=days[0])
        return any(_recurs(series, days, first_day, from_end=from_end) for from_end in (False, True))

    def _read_earlier_months(self) -> Figures | None:
        if self._earlier_months is None:
            start = month_start(self._figures.days.start - 93) - 7
            self._earlier_months = read_figures(self._figures.source, start=start)
        return self._earlier_months


def _recurs(series: Series, days: Sequence[int], first_day: int, *, from_end: bool) -> bool:
    """Whether more than half of the months since `first_day` have a move like that of these days."""
    move = _move(series, days)
    if not move:
        return False
    alike = []
    for months in range(1, MONTHS_BACK + 1):
        earlier_days = [_months_before(day, months, from_end) for day in days]
        if earlier_days[0] >= first_day:
            alike.append(_is_alike(series, earlier_days, move))
    return sum(alike) > len(alike) / 2


def _is_alike(series: Series, days: Sequence[int], move: float) -> bool:
    """A large monthly batch may slip by a day."""
    slips = (0, -1, 1) if move > log(3) else (0,)
    return any(_move(series, [day + slip for day in days]) / move >= 0.5 for slip in slips)


def _move(series: Series, days: Sequence[int]) -> float:
    """How far the days are from the same weekdays nearby, as the logarithm of a ratio."""
    usual = 0.0
    for day in days:
        nearby = [series[day + step] for step in (-21, -14, -7, 7, 14, 21) if day + step in series]
        usual += median(nearby) if nearby else 0.0
    seen = sum(series.get(day, 0.0) for day in days)
    floor = max(usual, seen) / 100
    return log((seen + floor) / (usual + floor)) if floor > 0 else 0.0


def _months_before(day: int, months: int, from_end: bool) -> int:
    start = month_start(day)
    next_start = month_start(start + 32)
    to_end = next_start - day
    for _ in range(months):
        next_start = start
        start = month_start(start - 1)
    return next_start - to_end if from_end else min(start + date_of(day).day - 1, next_start - 1)
