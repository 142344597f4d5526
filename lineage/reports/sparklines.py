"""The number as it is and without the fault, drawn in characters."""

from lineage.investigation.result import Point
from lineage.reports.explanation import AS_IT_IS, Comparison

BARS = "▁▂▃▄▅▆▇█"
# With its label and its indent, this many days fit in 80 columns.
MAX_DAYS = 45
DAYS_AFTER = 14


def sparklines(comparison: Comparison) -> list[str]:
    """One character a day. Both series have the same scale, which starts at zero, and a third line marks bad days."""
    points = _window(comparison)
    values = [value for point in points for value in (point.observed, point.without)]
    least = min(0.0, *values)
    extent = (max(values) - least) or 1.0

    def bar(value: float) -> str:
        return BARS[round((len(BARS) - 1) * (value - least) / extent)]

    rows = {
        AS_IT_IS: "".join(bar(point.observed) for point in points),
        comparison.without_label: "".join(bar(point.without) for point in points),
        "Bad days": "".join("^" if point.day in comparison.bad_days else " " for point in points).rstrip(),
    }
    width = max(map(len, rows))
    heading = f"{comparison.title}, {points[0].day} to {points[-1].day}"
    return [heading, *(f"{label:<{width}}  {drawn}" for label, drawn in rows.items() if drawn)]


def _window(comparison: Comparison) -> tuple[Point, ...]:
    """The latest days; in a long series, those around the last bad one."""
    points = comparison.points
    bad = [index for index, point in enumerate(points) if point.day in comparison.bad_days]
    end = max(bad[-1] + 1 + DAYS_AFTER, MAX_DAYS) if bad else len(points)
    return points[:end][-MAX_DAYS:]
