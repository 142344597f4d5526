"""A public holiday may be as quiet as the table's weekends are."""

from msgspec.structs import replace

from lineage.core.times import DAY, WEEK
from lineage.signals.baseline import Judged
from lineage.signals.work_calendar import WorkCalendar


def allow_for_holidays(judged: Judged, calendar: WorkCalendar, *, by_day: bool) -> Judged:
    """A table with no quiet day in the week before gets no allowance."""
    if not calendar.places or not any(judged.bad):
        return judged
    expected = list(judged.expected)
    low = list(judged.low)
    bad = list(judged.bad)
    for index, at in enumerate(judged.times):
        if not bad[index] or not _counts_holiday(at, calendar, by_day=by_day):
            continue
        quietest = _quietest_of_week_before(judged, at)
        if quietest is None:
            continue
        # A quiet day's own band may reach down to nothing.
        least = max(judged.low[quietest], judged.expected[quietest] / 2)
        if least <= judged.values[index] < judged.low[index]:
            expected[index] = judged.expected[quietest]
            low[index] = least
            bad[index] = False
    return replace(judged, expected=expected, low=low, bad=bad)


def _counts_holiday(at: int, calendar: WorkCalendar, *, by_day: bool) -> bool:
    """A profile may count that day's load, or the load of the day before."""
    if by_day:
        return calendar.in_utc().is_holiday(at)
    return calendar.is_holiday(at) or calendar.is_holiday(at - DAY)


def _quietest_of_week_before(judged: Judged, at: int) -> int | None:
    week = [index for index, earlier in enumerate(judged.times) if at - WEEK <= earlier < at and not judged.bad[index]]
    return min(week, key=lambda index: judged.expected[index], default=None)
