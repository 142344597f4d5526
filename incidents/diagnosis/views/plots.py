"""A signal's plot, as numbers for an SVG. Positions are percentages, so that it stretches and its text does not."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from lineage.core.times import format_time, iso, span
from lineage.signals.plots import Plot, Point, Unit

# The share of the width that is left free at each end, and of the height at top and bottom.
MARGIN = 2.5
HEADROOM = 12
# Where points that have no value are drawn.
FLAT_HEIGHT = 55.0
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


class _Curve(Struct, frozen=True):
    """The height of each point and, for a plot of values, the line through them and the expected band."""

    ys: list[float]
    line: str = ""
    band: str = ""
    ticks: Sequence[tuple[float, str]] = ()


def figure(plot: Plot) -> Figure:
    points = plot.points
    first = points[0].at
    last = max(points[-1].at, plot.until or 0)
    x = scale(first, last, MARGIN, 100 - MARGIN)
    if plot.form in ("outcomes", "schema"):
        xs, onset = _space_evenly(plot)
        last = points[-1].at
    else:
        xs = [x(point.at) for point in points]
        onset = x(plot.onset) if plot.onset is not None and plot.onset >= first else None
    curve = _curve(plot, xs) if plot.form == "band" else _Curve([FLAT_HEIGHT] * len(points))
    return Figure(
        form=plot.form,
        title=plot.title,
        alternative=_alt_text(plot),
        marks=[_mark(plot, point, left, top) for point, left, top in zip(points, xs, curve.ys, strict=True)],
        legend=_legend(plot),
        start=iso(first),
        end=iso(last),
        onset=onset,
        now=x(plot.until) if plot.until and plot.form == "updates" else None,
        late=[(x(due), round(x(came) - x(due), 2)) for due, came in plot.late],
        line=curve.line,
        band=curve.band,
        ticks=curve.ticks,
    )


def _space_evenly(plot: Plot) -> tuple[list[float], float | None]:
    """The x of each point, and of the onset. On a time scale, a retry would cover the failure just before it."""
    x = scale(0, len(plot.points) - 1, 3 * MARGIN, 100 - 3 * MARGIN)
    xs = [x(index) for index in range(len(plot.points))]
    onset = next((x(index) for index, point in enumerate(plot.points) if point.at == plot.onset), None)
    return xs, onset


def _mark(plot: Plot, point: Point, x: float, y: float) -> Mark:
    is_cited = point.at == plot.cited
    has_label = plot.form == "schema" and (len(plot.points) < 5 or is_cited)
    description = _describe_point(point, plot.unit) or WORDS[plot.form][point.state]
    return Mark(
        x=x,
        y=y,
        state=point.state,
        cited=is_cited and point.state in ("good", "bad"),
        title=f"{format_time(point.at)}: {description}",
        label=point.note[:18] if has_label else "",
    )


def _legend(plot: Plot) -> list[tuple[str, str]]:
    states = {point.state for point in plot.points}
    return [(state, word) for state, word in WORDS[plot.form].items() if state in states]


def scale(least: float, most: float, start: float, end: float) -> Callable[[float], float]:
    """A function that maps `least`..`most` onto `start`..`end`, and never leaves 0..100."""
    if most <= least:
        return lambda _: (start + end) / 2
    return lambda value: round(min(max(start + (end - start) * (value - least) / (most - least), 0), 100), 2)


def _curve(plot: Plot, xs: Sequence[float]) -> _Curve:
    values = [point.value or 0.0 for point in plot.points]
    lowest, highest = _value_range(plot, values)
    y = scale(lowest, highest, 100 - HEADROOM, HEADROOM)
    ys = [y(value) for value in values]
    return _Curve(
        ys=ys,
        line=" ".join(f"{left},{top}" for left, top in zip(xs, ys, strict=True)),
        band=_band_outline(plot, xs, y),
        ticks=[(y(value), abbreviate_number(value, plot.unit)) for value in dict.fromkeys((lowest, highest))],
    )


def _value_range(plot: Plot, values: list[float]) -> tuple[float, float]:
    edges = [edge for point in plot.points for edge in (point.low, point.high) if edge is not None]
    # A very wide band runs off the chart, rather than flatten the values.
    room = 2 * max(max(values) - min(values), *map(abs, values)) or 1
    lowest = 0 if plot.unit == "share" else max(min(values + edges), min(values) - room)
    highest = min(max(values + edges), max(values) + room)
    return lowest, highest


def _band_outline(plot: Plot, xs: Sequence[float], y: Callable[[float], float]) -> str:
    """A polygon around the expected values, extended to both sides of the chart."""
    top = []
    bottom = []
    for x, point in zip(xs, plot.points, strict=True):
        top.append((x, 0 if point.high is None else y(point.high)))
        bottom.append((x, 100 if point.low is None else y(point.low)))
    top = [(0, top[0][1]), *top, (100, top[-1][1])]
    bottom = [(0, bottom[0][1]), *bottom, (100, bottom[-1][1])]
    return " ".join(f"{x},{height}" for x, height in [*top, *reversed(bottom)])


def _exact(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{value:.1%}"
    if unit == "count":
        return f"{value:,.0f}"
    return f"{value:,.6g}"


def abbreviate_number(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{100 * value:.3g}%"
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 999.5 * size:
            return f"{value / size:.3g}{letter}"
    return f"{value:.0f}" if unit == "count" and abs(value) < 1e3 else f"{value:.3g}"


def _describe_point(point: Point, unit: Unit) -> str:
    if point.value is None:
        return point.note
    low = None if point.low is None else _exact(point.low, unit)
    high = None if point.high is None else _exact(point.high, unit)
    if low and high:
        expected = f"{low} to {high}"
    elif low:
        expected = f"at least {low}"
    else:
        expected = f"at most {high}"
    return f"{_exact(point.value, unit)}, expected {expected}"


def _alt_text(plot: Plot) -> str:
    points = plot.points
    words = WORDS[plot.form]
    counts = Counter(point.state for point in points)
    tally = ", ".join(f"{count} {words[state].lower()}" for state, count in counts.items())
    sentences = [f"{plot.title}, from {format_time(points[0].at)} to {format_time(points[-1].at)}: {tally}."]
    for point in points:
        if point.at == plot.cited and (description := _describe_point(point, plot.unit)):
            sentences.append(f"At {format_time(point.at)}: {description}.")
    sentences += [f"Overdue for {span(came - due)} from {format_time(due)}." for due, came in plot.late]
    if plot.onset is not None:
        sentences.append(f"The anomaly began at {format_time(plot.onset)}.")
    return " ".join(sentences)
