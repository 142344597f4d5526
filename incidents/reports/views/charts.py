"""Bar charts by week, as numbers for an SVG. Positions are percentages, so that it stretches and its text does not."""

import math
from collections.abc import Callable, Sequence
from datetime import date

from msgspec import Struct

MAX_LABELS = 4
MAX_GRID_STEPS = 4
# The share of its week's width that a bar takes.
BAR_SHARE = 0.62
COUNT_STEPS = tuple(step * 10**power for power in range(9) for step in (1, 2, 5))
TIME_STEPS = (
    *(15, 30, 60, 120, 300, 600, 900, 1800),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(days * 86400 for days in COUNT_STEPS),
)
PERCENT_STEPS = (5, 10, 25)


class Bar(Struct, frozen=True):
    series: int
    x: float
    width: float
    y: float
    height: float
    title: str


class Chart(Struct, frozen=True, kw_only=True):
    legend: list[str]
    # Those drawn first are behind.
    bars: list[Bar]
    # Positions, each with its label.
    lines: list[tuple[float, str]]
    labels: list[tuple[float, str]]


def bar_chart(
    weeks: Sequence[date],
    series: dict[str, Sequence[float | None]],
    steps: Sequence[int],
    format_value: Callable[[float], str],
) -> Chart:
    """The first series is in front. A week without a value has no bar, and one whose value is zero has a sliver."""
    highest = max((value or 0 for values in series.values() for value in values), default=0)
    step = next((step for step in steps if step * MAX_GRID_STEPS >= highest), steps[-1])
    top = step * max(math.ceil(highest / step), 1)
    week_width = 100 / len(weeks)
    bars = []
    for number, (name, values) in reversed(list(enumerate(series.items()))):
        for index, (week, value) in enumerate(zip(weeks, values, strict=True)):
            if value is None:
                continue
            x = week_width * (index + (1 - BAR_SHARE) / 2)
            height = max(100 * value / top, 1)
            title = f"{name}, week of {week}: {format_value(value)}"
            bars.append(Bar(number, x, week_width * BAR_SHARE, 100 - height, height, title))
    return Chart(
        legend=list(series),
        bars=bars,
        lines=[(100 - 100 * value / top, format_value(value) if value else "0") for value in range(0, top + 1, step)],
        labels=_week_labels(weeks),
    )


def _week_labels(weeks: Sequence[date]) -> list[tuple[float, str]]:
    week_width = 100 / len(weeks)
    interval = math.ceil(len(weeks) / MAX_LABELS)
    date_format = "%b %Y" if len(weeks) > 53 else "%b %d"
    labelled = range(interval // 2, len(weeks), interval)
    return [(week_width * (index + 0.5), f"{weeks[index]:{date_format}}") for index in labelled]


def duration(seconds: float) -> str:
    for unit, name, least in ((86400, "d", 2), (3600, "h", 1), (60, "min", 1)):
        if seconds >= unit * least:
            return f"{round(seconds / unit, 1):g}\N{NO-BREAK SPACE}{name}"
    return f"{seconds:.0f}\N{NO-BREAK SPACE}s"
