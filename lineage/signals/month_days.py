"""What happens on the same day of every month, such as a billing run on the first, is no anomaly.

A baseline covers about five weeks, so this looks at the months before it.
"""

from calendar import monthrange
from collections.abc import Callable, Sequence
from datetime import date
from statistics import median

from msgspec.structs import replace

from lineage.core.times import DAY, moment
from lineage.signals.baseline import Judged

MIN_MONTHS = 2
MAX_MONTHS = 3
# A day is compared with the days around it, this far to either side.
NEIGHBOURING_DAYS = 5 * DAY
# This month's departure may be this many times larger or smaller than those of the months before.
TOLERANCE = 1.6

# A time, and a figure's value then.
Reading = tuple[int, float]


def allow_for_month_days(judged: Judged, readings: Sequence[Reading]) -> Judged:
    """`readings` is the same figure, as far back as it is known."""
    if not any(judged.bad):
        return judged
    expected = list(judged.expected)
    low = list(judged.low)
    high = list(judged.high)
    bad = list(judged.bad)
    for index, at in enumerate(judged.times):
        if not bad[index] or expected[index] <= 0:
            continue
        value = judged.values[index]
        for factor in monthly_factors(at, readings):
            usual = expected[index] * factor
            if (factor > 1) == (value > expected[index]) and usual / TOLERANCE <= value <= usual * TOLERANCE:
                expected[index] = usual
                low[index] = usual / TOLERANCE
                high[index] = usual * TOLERANCE
                bad[index] = False
                break
    return replace(judged, expected=expected, low=low, high=high, bad=bad)


def monthly_factors(at: int, readings: Sequence[Reading]) -> list[float]:
    """How many times the usual value this day of the month has had, for each way of counting days that shows one."""
    this_month = _month(moment(at).date())
    earlier = [(when, value) for when, value in readings if _month(moment(when).date()) < this_month]
    regular_factors = []
    for number_of in DAY_NUMBERINGS:
        same_days = _same_day_each_month(at, earlier, number_of)
        factors = [_factor(reading, readings) for reading in same_days[-MAX_MONTHS:]]
        if len(factors) >= MIN_MONTHS and (min(factors) > 1.15 or max(factors) < 0.85):
            regular_factors.append(median(factors))
    return regular_factors


def _same_day_each_month(
    at: int, readings: Sequence[Reading], number_of: Callable[[date], int | None]
) -> list[Reading]:
    """Oldest first. Of several readings on one day, the nearest in time of day counts."""
    number = number_of(moment(at).date())
    if number is None:
        return []
    by_month: dict[int, Reading] = {}
    for when, value in sorted(readings, key=lambda reading: -abs(reading[0] % DAY - at % DAY)):
        day = moment(when).date()
        if number_of(day) == number:
            by_month[_month(day)] = (when, value)
    return [by_month[month] for month in sorted(by_month)]


def _factor(reading: Reading, readings: Sequence[Reading]) -> float:
    at, value = reading
    around = [other for when, other in readings if DAY // 2 < abs(when - at) <= NEIGHBOURING_DAYS]
    usual = median(around) if around else 0
    return value / usual if usual > 0 else 1.0


def _month(day: date) -> int:
    return day.year * 12 + day.month


def _last_day(day: date) -> int:
    return monthrange(day.year, day.month)[1]


def _workdays(day: date, first: int, last: int) -> int | None:
    """How many weekdays its month has from `first` to `last`. None if the day itself is not one."""
    if day.weekday() > 4:
        return None
    return sum(day.replace(day=number).weekday() < 5 for number in range(first, last + 1))


# Days are counted from the start or the end of the month, with or without weekends.
DAY_NUMBERINGS: tuple[Callable[[date], int | None], ...] = (
    lambda day: day.day,
    lambda day: _last_day(day) - day.day,
    lambda day: _workdays(day, 1, day.day),
    lambda day: _workdays(day, day.day, _last_day(day)),
)
