"""A day is a whole number: the UTC days since the epoch."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import pairwise

EPOCH = date(1970, 1, 1)
# Buckets for the rows that are on none of the days examined.
UNDATED = -3
OLD = -2
FUTURE = -1
MOST_RUNS_SPOKEN = 3

Series = dict[int, float]


def date_of(day: int) -> date:
    return EPOCH + timedelta(days=day)


def iso_day(day: int) -> str:
    return date_of(day).isoformat()


def day_named(text: str) -> int:
    return (date.fromisoformat(text[:10]) - EPOCH).days


def month_start(day: int) -> int:
    return day - date_of(day).day + 1


def real_days(days: Iterable[int]) -> list[int]:
    return sorted(day for day in days if day >= 0)


def runs_of(days: Iterable[int]) -> list[list[int]]:
    """Stretches of consecutive days, oldest first."""
    runs: list[list[int]] = []
    for day in sorted(days):
        if runs and day == runs[-1][-1] + 1:
            runs[-1].append(day)
        else:
            runs.append([day])
    return runs


def spoken_day(day: int) -> str:
    return f"{date_of(day).day} {date_of(day):%B}"


def spoken_days(days: Iterable[int]) -> str:
    """Such as "17 to 18 November"."""
    runs = runs_of(days)
    if len(runs) > MOST_RUNS_SPOKEN:
        count = sum(len(run) for run in runs)
        return f"{count} days from {spoken_day(runs[0][0])} to {spoken_day(runs[-1][-1])}"
    return ", ".join(_spoken_run(run) for run in runs)


def _spoken_run(run: list[int]) -> str:
    first = date_of(run[0])
    if len(run) == 1:
        return spoken_day(run[0])
    if len(run) == 2 and first.month == date_of(run[-1]).month:
        return f"{first.day} and {spoken_day(run[-1])}"
    start = str(first.day) if first.month == date_of(run[-1]).month else spoken_day(run[0])
    return f"{start} to {spoken_day(run[-1])}"


def spoken_periods(days: Sequence[int], all_days: Sequence[int]) -> str:
    """As weeks or months, if those are what `all_days` are the starts of."""
    steps = {later - earlier for earlier, later in pairwise(all_days)}
    if all_days and all(day == month_start(day) for day in all_days) and all(day in all_days for day in days):
        return " and ".join(f"{date_of(day):%B}" for day in days)
    if steps and all(step % 7 == 0 for step in steps) and all(day in all_days for day in days):
        last = f" to {spoken_day(days[-1])}" if len(days) > 1 else ""
        return f"the week{'s' if last else ''} of {spoken_day(days[0])}{last}"
    return spoken_days(days)


def same_weekdays(day: int, days: Sequence[int]) -> list[int]:
    """The other days of its weekday, from the first of `days` to the last."""
    first = days[0] + (day - days[0]) % 7
    return [other for other in range(first, days[-1] + 1, 7) if other != day]
