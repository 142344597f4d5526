"""Bar charts by week, as numbers for an SVG. Positions are percentages, so that it stretches and its text does not."""

import math
from collections.abc import Callable, Sequence
from datetime import date

from msgspec import Struct

MOST_LABELS = 4
MOST_STEPS = 4
# The share of its week's width that a bar takes.
BAR = 0.62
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
    spell: Callable[[float], str],
) -> Chart:
    """The first series is in front. A week without a value has no bar, and one whose value is zero has a sliver."""
    highest = max((value or 0 for values in series.values() for value in values), default=0)
    step = next((step for step in steps if step * MOST_STEPS >= highest), steps[-1])
    top = step * max(math.ceil(highest / step), 1)
    slot = 100 / len(weeks)
    bars = []
    for number, (name, values) in reversed(list(enumerate(series.items()))):
        for place, (week, value) in enumerate(zip(weeks, values, strict=True)):
            if value is not None:
                height = max(100 * value / top, 1)
                title = f"{name}, week of {week}: {spell(value)}"
                bars.append(Bar(number, slot * (place + (1 - BAR) / 2), slot * BAR, 100 - height, height, title))
    every = math.ceil(len(weeks) / MOST_LABELS)
    style = "%b %Y" if len(weeks) > 53 else "%b %d"
    return Chart(
        legend=list(series),
        bars=bars,
        lines=[(100 - 100 * value / top, spell(value) if value else "0") for value in range(0, top + 1, step)],
        labels=[(slot * (place + 0.5), f"{weeks[place]:{style}}") for place in range(every // 2, len(weeks), every)],
    )


def duration(seconds: float) -> str:
    for unit, name, least in ((86400, "d", 2), (3600, "h", 1), (60, "min", 1)):
        if seconds >= unit * least:
            return f"{round(seconds / unit, 1):g}\N{NO-BREAK SPACE}{name}"
    return f"{seconds:.0f}\N{NO-BREAK SPACE}s"
