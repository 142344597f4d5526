"""A signal's plot, as numbers for an SVG. Positions are percentages, so that it stretches and its text does not."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from lineage.core.times import iso, span, spoken
from lineage.signals.plots import Plot, Point, Unit

# The share of the width that is left free at each end, and of the height at top and bottom.
MARGIN = 2.5
HEADROOM = 12
WORDS = {
    "band": {"good": "Observed", "bad": "Anomalous"},
    "outcomes": {"good": "Passed", "bad": "Failed", "neither": "No result"},
    "updates": {"good": "Arrived", "bad": "Came late", "due": "Due", "missed": "Missed"},
    "schema": {"good": "Before or restored", "bad": "Breaking"},
}


class Mark(Struct, frozen=True):
    x: float
    y: float
    state: str
    cited: bool
    title: str
    label: str = ""


class Figure(Struct, frozen=True, kw_only=True):
    form: str
    title: str
    alternative: str
    marks: list[Mark]
    legend: list[tuple[str, str]]
    start: str
    end: str
    onset: float | None
    now: float | None
    # Each with its left edge and its width.
    late: list[tuple[float, float]]
    line: str = ""
    band: str = ""
    ticks: Sequence[tuple[float, str]] = ()


def figure(plot: Plot) -> Figure:
    points = plot.points
    words = WORDS[plot.form]
    first = points[0].at
    last = max(points[-1].at, plot.until or 0)
    x = scale(first, last, MARGIN, 100 - MARGIN)
    xs = [x(point.at) for point in points]
    onset = x(plot.onset) if plot.onset is not None and plot.onset >= first else None
    if plot.form in ("outcomes", "schema"):
        # Evenly, since a retry follows a failure within minutes and would cover it.
        xs = list(map(scale(0, len(points) - 1, 3 * MARGIN, 100 - 3 * MARGIN), range(len(points))))
        onset = next((at for at, one in zip(xs, points, strict=True) if one.at == plot.onset), None)
        last = points[-1].at
    ys, drawn = _band(plot, xs) if plot.form == "band" else ([55.0] * len(points), {})
    marks = [
        Mark(
            at,
            height,
            point.state,
            point.at == plot.cited and point.state in ("good", "bad"),
            f"{spoken(point.at)}: {_say(point, plot.unit) or words[point.state]}",
            point.note[:18] if plot.form == "schema" and (len(points) < 5 or point.at == plot.cited) else "",
        )
        for point, at, height in zip(points, xs, ys, strict=True)
    ]
    states = {point.state for point in points}
    return Figure(
        form=plot.form,
        title=plot.title,
        alternative=_alternative(plot),
        marks=marks,
        legend=[(state, word) for state, word in words.items() if state in states],
        start=iso(first),
        end=iso(last),
        onset=onset,
        now=x(plot.until) if plot.until and plot.form == "updates" else None,
        late=[(x(due), round(x(came) - x(due), 2)) for due, came in plot.late],
        **drawn,
    )


def scale(least: float, most: float, start: float, end: float) -> Callable[[float], float]:
    if most <= least:
        return lambda _: (start + end) / 2
    return lambda value: round(min(max(start + (end - start) * (value - least) / (most - least), 0), 100), 2)


def _band(plot: Plot, xs: Sequence[float]) -> tuple[list[float], dict[str, Any]]:
    values = [point.value or 0.0 for point in plot.points]
    edges = [edge for point in plot.points for edge in (point.low, point.high) if edge is not None]
    # A very wide band runs off the chart, rather than flatten the values.
    room = 2 * max(max(values) - min(values), *map(abs, values)) or 1
    least = 0 if plot.unit == "share" else max(min(values + edges), min(values) - room)
    most = min(max(values + edges), max(values) + room)
    y = scale(least, most, 100 - HEADROOM, HEADROOM)
    ys = [y(value) for value in values]
    top = [(at, 0 if one.high is None else y(one.high)) for at, one in zip(xs, plot.points, strict=True)]
    bottom = [(at, 100 if one.low is None else y(one.low)) for at, one in zip(xs, plot.points, strict=True)]
    outline = [(0, top[0][1]), *top, (100, top[-1][1]), (100, bottom[-1][1]), *bottom[::-1], (0, bottom[0][1])]
    return ys, {
        "line": " ".join(f"{at},{height}" for at, height in zip(xs, ys, strict=True)),
        "band": " ".join(f"{at},{height}" for at, height in outline),
        "ticks": [(y(value), short(value, plot.unit)) for value in dict.fromkeys((least, most))],
    }


def _exact(value: float, unit: Unit) -> str:
    return f"{value:.1%}" if unit == "share" else f"{value:,.0f}" if unit == "count" else f"{value:,.6g}"


def short(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{100 * value:.3g}%"
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 999.5 * size:
            return f"{value / size:.3g}{letter}"
    return f"{value:.0f}" if unit == "count" and abs(value) < 1e3 else f"{value:.3g}"


def _say(point: Point, unit: Unit) -> str:
    if point.value is None:
        return point.note
    low, high = (None if edge is None else _exact(edge, unit) for edge in (point.low, point.high))
    expected = f"{low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}"
    return f"{_exact(point.value, unit)}, expected {expected}"


def _alternative(plot: Plot) -> str:
    points = plot.points
    words = WORDS[plot.form]
    tally = ", ".join(
        f"{count} {words[state].lower()}" for state, count in Counter(one.state for one in points).items()
    )
    said = [f"{plot.title}, from {spoken(points[0].at)} to {spoken(points[-1].at)}: {tally}."]
    said += [f"At {spoken(one.at)}: {it}." for one in points if one.at == plot.cited and (it := _say(one, plot.unit))]
    said += [f"Overdue for {span(came - due)} from {spoken(due)}." for due, came in plot.late]
    if plot.onset is not None:
        said.append(f"The anomaly began at {spoken(plot.onset)}.")
    return " ".join(said)
