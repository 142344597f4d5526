"""Days, and how to name them in a sentence. A day is an integer: the number of UTC days since 1970-01-01."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

EPOCH = date(1970, 1, 1)
# Buckets for rows outside the days examined: those with no date, an older one, or one in the future.
UNDATED = -3
OLD = -2
FUTURE = -1
MAX_RUNS_LISTED = 3

Series = dict[int, float]


def date_of(day: int) -> date:
    return EPOCH + timedelta(days=day)


def iso_day(day: int) -> str:
    return date_of(day).isoformat()


def parse_day(text: str) -> int:
    return (date.fromisoformat(text[:10]) - EPOCH).days


def month_start(day: int) -> int:
    return day - date_of(day).day + 1


def real_days(days: Iterable[int]) -> list[int]:
    """Sorted, and without the buckets UNDATED, OLD and FUTURE."""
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


def format_day(day: int) -> str:
    return f"{date_of(day).day} {date_of(day):%B}"


def format_days(days: Iterable[int]) -> str:
    """Such as "17 to 18 November"."""
    runs = runs_of(days)
    if len(runs) > MAX_RUNS_LISTED:
        count = sum(len(run) for run in runs)
        return f"{count} days from {format_day(runs[0][0])} to {format_day(runs[-1][-1])}"
    return ", ".join(_spoken_run(run) for run in runs)


def _spoken_run(run: list[int]) -> str:
    first = date_of(run[0])
    if len(run) == 1:
        return format_day(run[0])
    if len(run) == 2 and first.month == date_of(run[-1]).month:
        return f"{first.day} and {format_day(run[-1])}"
    start = str(first.day) if first.month == date_of(run[-1]).month else format_day(run[0])
    return f"{start} to {format_day(run[-1])}"


def are_month_starts(days: Sequence[int]) -> bool:
    return bool(days) and all(day == month_start(day) for day in days)


def are_weekly(days: Sequence[int]) -> bool:
    """Whether there are several, and all fall on the same weekday."""
    return len(days) > 1 and len({day % 7 for day in days}) == 1


def format_periods(days: Sequence[int], all_days: Sequence[int]) -> str:
    """Names them as months or weeks, if `all_days` shows that the table has one row for each."""
    if not set(days) <= set(all_days):
        return format_days(days)
    if are_month_starts(all_days):
        return " and ".join(f"{date_of(day):%B}" for day in days)
    if not are_weekly(all_days):
        return format_days(days)
    if len(days) > 1:
        return f"the weeks of {format_day(days[0])} to {format_day(days[-1])}"
    return f"the week of {format_day(days[0])}"


def same_weekdays(day: int, days: Sequence[int]) -> list[int]:
    """The other days of its weekday, from the first of `days` to the last."""
    first = days[0] + (day - days[0]) % 7
    return [other for other in range(first, days[-1] + 1, 7) if other != day]
