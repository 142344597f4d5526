"""A number by day, as it is and without the fault, as numbers for an SVG. Positions are percentages, as in plots.py."""

from datetime import date

from msgspec import Struct

from incidents.diagnosis.views.plots import HEADROOM, abbreviate_number, scale
from lineage.investigation.wording import format_amount
from lineage.reports.explanation import AS_IT_IS, Comparison
from lineage.reports.phrases import day_ranges


class Day(Struct, frozen=True, kw_only=True):
    # The strip of the chart that is this day's, and its middle.
    left: float
    width: float
    x: float
    observed_y: float
    without_y: float
    is_bad: bool
    title: str


class ComparisonChart(Struct, frozen=True, kw_only=True):
    alternative: str
    days: list[Day]
    observed_line: str
    without_line: str
    # Heights, each with its label.
    ticks: list[tuple[float, str]]
    start: str
    end: str
    has_bad_days: bool
    # The same figures, for a table.
    rows: list[tuple[str, ...]]


def comparison_chart(comparison: Comparison) -> ComparisonChart:
    """The scale includes zero, so that a gap looks as large as it is."""
    points = comparison.points
    ordinals = [date.fromisoformat(point.day).toordinal() for point in points]
    x = scale(ordinals[0], ordinals[-1] + 1, 0, 100)
    values = [value for point in points for value in (point.observed, point.without)]
    lowest = min(0.0, *values)
    highest = max(0.0, *values)
    y = scale(lowest, highest, 100, HEADROOM / 2)

    days = []
    for ordinal, point in zip(ordinals, points, strict=True):
        figures = (
            f"{AS_IT_IS}: {format_amount(point.observed)}. {comparison.without_label}: {format_amount(point.without)}."
        )
        day = Day(
            left=x(ordinal),
            width=round(x(ordinal + 1) - x(ordinal), 2),
            x=x(ordinal + 0.5),
            observed_y=y(point.observed),
            without_y=y(point.without),
            is_bad=point.day in comparison.bad_days,
            title=f"{point.day}. {figures}",
        )
        days.append(day)
    return ComparisonChart(
        alternative=_alt_text(comparison),
        days=days,
        observed_line=" ".join(f"{day.x},{day.observed_y}" for day in days),
        without_line=" ".join(f"{day.x},{day.without_y}" for day in days),
        ticks=[
            (y(value), abbreviate_number(value, "count" if highest >= 100 else "number"))
            for value in _ticks(lowest, highest)
        ],
        start=points[0].day,
        end=points[-1].day,
        has_bad_days=any(day.is_bad for day in days),
        rows=comparison.rows(whole=True),
    )


def _ticks(lowest: float, highest: float) -> list[float]:
    return sorted({lowest, (lowest + highest) / 2, highest})


def _alt_text(comparison: Comparison) -> str:
    points = comparison.points
    sentences = [f"{comparison.title}, from {points[0].day} to {points[-1].day}, as it is and without the fault."]
    if comparison.bad_days:
        sentences.append(f"Bad days: {day_ranges(sorted(comparison.bad_days))}.")
    worst = max(points, key=lambda point: abs(point.observed - point.without))
    sentences.append(
        f"The gap is widest on {worst.day}: {format_amount(worst.observed)} in place of {format_amount(worst.without)}."
    )
    return " ".join(sentences)
