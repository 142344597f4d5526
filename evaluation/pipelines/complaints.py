"""What a person who has noticed a wrong number might say of it. Their figures are rough."""

from random import Random

from evaluation.pipelines.effects import Number, Values, by_day, daily_moves
from evaluation.pipelines.timeline import day_text
from evaluation.pipelines.world import Occasion, World
from lineage.core.complaints import Complaint

# Nobody complains of days before these, even if an edit changed them too.
DAYS_NOTICED = 13


def complaint_of_fault(world: World, rng: Random, number: Number, values: Values, twin: Values) -> Complaint:
    if not number.is_dated:
        return _direction(sum(values.values()), sum(twin.values()), number.min_move)
    period = _noticed_period(world, number, values, twin)
    if not period:
        return Complaint()
    observed_by_day = by_day(values)
    expected_by_day = by_day(twin)
    observed = sum(observed_by_day[day] for day in period)
    expected = sum(expected_by_day[day] for day in period)
    direction = _direction(observed, expected, number.min_move).direction
    if direction is None or number.is_ratio or rng.random() < 0.25:
        return Complaint(since=period[0], until=period[-1], direction=direction)
    roughly = float(f"{expected * rng.uniform(0.97, 1.03):.3g}")
    return Complaint(since=period[0], until=period[-1], expected=roughly, direction=direction)


def _noticed_period(world: World, number: Number, values: Values, twin: Values) -> list[str]:
    """The recent days from the first to the last on which the number moved."""
    moves = dict(list(daily_moves(world, values, twin).items())[-DAYS_NOTICED:])
    moved = [day for day, share in moves.items() if share >= number.min_move]
    return [day for day in moves if moved[0] <= day <= moved[-1]] if moved else []


def complaint_of_occasion(world: World, occasion: Occasion) -> Complaint:
    return Complaint(
        since=day_text(world.timeline.day(max(occasion.days))),
        until=day_text(world.timeline.day(min(occasion.days))),
        direction="low" if occasion.factor < 1 else "high",
    )


def _direction(observed: float, expected: float, min_move: float) -> Complaint:
    """A fault may only move a number between days or groups."""
    if abs(observed - expected) < min_move * abs(expected):
        return Complaint()
    return Complaint(direction="low" if observed < expected else "high")
