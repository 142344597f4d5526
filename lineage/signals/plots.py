"""What a detector saw and expected, kept for a chart. Plots are built only when a chart asks for them."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Sequence
from math import isfinite
from typing import Literal

from lineage.core.evidence import Evidence
from lineage.core.observations import Value
from lineage.signals.baseline import Judged

MAX_POINTS = 60
MAX_UPDATES = 10

State = Literal["good", "bad", "neither", "due", "missed"]
Unit = Literal["count", "share", "number"]


class Point(Value, frozen=True):
    at: int
    state: State
    value: float | None = None
    # None where the band has no edge.
    low: float | None = None
    high: float | None = None
    note: str = ""


class Plot(Value, frozen=True):
    form: Literal["band", "outcomes", "updates", "schema"]
    title: str
    points: tuple[Point, ...]
    # The time of the point that the evidence is about, and when its anomaly began.
    cited: int
    onset: int | None = None
    unit: Unit = "number"
    # The time of the diagnosis, where the wait until then matters.
    until: int | None = None
    # From each time that an update was overdue for, to when it came.
    late: tuple[tuple[int, int], ...] = ()


class Plotter:
    """Collects the plots of the wanted evidence while the detectors run."""

    def __init__(self, wanted: Container[Evidence]) -> None:
        self._wanted = wanted
        self.plots: dict[Evidence, Plot] = {}

    def offer(self, evidence: Evidence, draw: Callable[[], Plot | None]) -> None:
        if evidence in self._wanted and evidence not in self.plots and (plot := draw()):
            self.plots[evidence] = plot


def band(title: str, unit: Unit, judged: Judged, index: int) -> Plot:
    least = None if unit == "number" else 0.0
    most = 1.0 if unit == "share" else None
    points = [
        Point(at, "bad" if bad else "good", value, _edge(low, least, max), _edge(high, most, min))
        for at, value, low, high, bad in zip(
            judged.times, judged.values, judged.low, judged.high, judged.bad, strict=True
        )
    ]
    return Plot("band", title, _points_around(points, index), points[index].at, _onset(points, index), unit)


def outcomes(title: str, results: Iterable[tuple[int, str]], cited: int) -> Plot:
    """Each result is a time with `success`, `failure`, or a word for why it was neither."""
    states: dict[str, State] = {"success": "good", "failure": "bad"}
    points = [Point(at, states.get(word, "neither"), note="" if word in states else word) for at, word in results]
    index = max(position for position, point in enumerate(points) if point.at == cited and point.state != "neither")
    return Plot("outcomes", title, _points_around(points, index), cited, _onset(points, index))


def updates(
    title: str, loads: Sequence[int], dues: Iterable[int], late: Sequence[tuple[int, int]], cited: int, now: int
) -> Plot:
    """`cited` is the update after which the next was awaited. `late` pairs each missed due time with the arrival."""
    cited_index = bisect_left(loads, cited)
    start = max(0, min(cited_index - MAX_UPDATES // 2, len(loads) - MAX_UPDATES))
    shown = loads[start : start + MAX_UPDATES]
    shows_newest = shown[-1] == loads[-1]

    def is_in_view(at: int) -> bool:
        return at >= shown[0] and (shows_newest or at <= shown[-1])

    late = [(due, arrived) for due, arrived in late if is_in_view(due)]
    points = _update_points(shown, filter(is_in_view, dues), late)
    next_load = next((at for at in loads if at > cited), now)
    onset = min((due for due, _ in late if cited <= due <= next_load), default=None)
    return Plot("updates", title, points, cited, onset, until=now if shows_newest else None, late=tuple(late))


def _update_points(loads: Sequence[int], dues: Iterable[int], late: Sequence[tuple[int, int]]) -> tuple[Point, ...]:
    missed_dues = {due for due, _ in late}
    late_loads = {arrived for _, arrived in late}
    points = [Point(at, "bad" if at in late_loads else "good") for at in loads]
    points += [Point(due, "missed" if due in missed_dues else "due") for due in {*dues, *missed_dues}]
    return tuple(sorted(points, key=lambda point: (point.at, point.state)))


def versions(title: str, points: Sequence[Point], index: int, now: int) -> Plot:
    return Plot("schema", title, _points_around(points, index), points[index].at, points[index].at, until=now)


def _edge(edge: float, limit: float | None, within: Callable[[float, float], float]) -> float | None:
    if not isfinite(edge):
        return None
    return edge if limit is None else within(edge, limit)


def _points_around(points: Sequence[Point], index: int) -> tuple[Point, ...]:
    """The newest, unless that would leave out the cited one or what led up to it."""
    start = max(0, min(index - MAX_POINTS // 3, len(points) - MAX_POINTS))
    return tuple(points[start : start + MAX_POINTS])


def _onset(points: Sequence[Point], index: int) -> int | None:
    onset = None
    for point in reversed(points[: index + 1]):
        if point.state == "good":
            break
        if point.state == "bad":
            onset = point.at
    return onset
