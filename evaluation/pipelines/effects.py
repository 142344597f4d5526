"""The truth: how far each number is from what a twin without the fault gives."""

from collections import defaultdict
from math import isclose

from msgspec import Struct

from evaluation.pipelines.timeline import day_text
from evaluation.pipelines.world import World

# The least move that counts as a fault's: of a total or a ratio on its worst day, and of an undated mart's rows in all.
MIN_MOVE_OF_TOTAL = 0.05
MIN_MOVE_OF_RATIO = 0.10
MIN_MOVE_UNDATED = 0.03
DAYS_COMPARED = 35


class Number(Struct, frozen=True):
    """Something that can be asked about."""

    mart: str
    column: str
    is_dated: bool
    is_ratio: bool

    @property
    def table(self) -> str:
        return f"marts.{self.mart}"

    @property
    def min_move(self) -> float:
        if not self.is_dated:
            return MIN_MOVE_UNDATED
        return MIN_MOVE_OF_RATIO if self.is_ratio else MIN_MOVE_OF_TOTAL


# A number's value for each day, if it has days, and each of its mart's groups.
Values = dict[tuple[str | None, ...], float]
Figures = dict[Number, Values]


def read_figures(world: World) -> Figures:
    figures: Figures = {}
    for name, mart in world.business.marts.items():
        keys = [f"{mart.day}::date::varchar"] if mart.day else []
        keys += [f"{column}::varchar" for column in mart.by]
        measures = [f"sum({column})::double" for column in mart.totals]
        measures += [f"avg({column})::double" for column in mart.ratios]
        rows = world.query(f"select {', '.join(keys + measures)} from {world.name}.marts.{name} group by all")
        for place, column in enumerate(mart.totals + mart.ratios, len(keys)):
            number = Number(name, column, is_dated=bool(mart.day), is_ratio=column in mart.ratios)
            figures[number] = {row[: len(keys)]: row[place] or 0.0 for row in rows}
    return figures


def is_untouched(values: Values, twin: Values) -> bool:
    return values.keys() == twin.keys() and all(isclose(values[key], twin[key], rel_tol=1e-9) for key in twin)


def move(world: World, number: Number, values: Values, twin: Values) -> float:
    """How far the number is from the twin's, as a share of the twin's value."""
    if number.is_dated:
        return max(daily_moves(world, values, twin).values(), default=0.0)
    difference = sum(abs(values.get(key, 0) - twin.get(key, 0)) for key in sorted({*values, *twin}, key=str))
    total = sum(map(abs, twin.values()))
    return difference / total if total else 0.0


def daily_moves(world: World, values: Values, twin: Values) -> dict[str, float]:
    """Oldest first. Today is left out, as it is not over."""
    observed = by_day(values)
    expected = by_day(twin)
    days = [day_text(world.timeline.day(days_ago)) for days_ago in range(DAYS_COMPARED, 0, -1)]
    return {day: abs(observed[day] / expected[day] - 1) for day in days if expected[day]}


def by_day(values: Values) -> defaultdict[str | None, float]:
    totals: defaultdict[str | None, float] = defaultdict(float)
    for key, value in values.items():
        totals[key[0]] += value
    return totals
