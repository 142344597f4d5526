"""Changes that only a profile shows. Each is clear of its threshold, on one side or the other."""

from collections.abc import Callable

from msgspec.structs import replace

from evaluation.gate.pipeline import Figures
from evaluation.gate.planting import Expected, Planting

NUMBERS = ("measure", "count")


def null_rate_rose(planting: Planting) -> None:
    rise = planting.rng.uniform(0.13, 0.6)
    for figures in _drifting(planting, "null_rate", (*NUMBERS, "category")):
        figures.nulls += rise


def mean_shifted(planting: Planting, *, read: bool = True) -> None:
    deviations = planting.rng.uniform(3.5, 7) if planting.rng.random() < 0.7 else -planting.rng.uniform(3.5, 4)
    for figures in _drifting(planting, "mean_shift", NUMBERS, read=read):
        figures.mean += deviations * figures.stdev


def distinct_count_moved(planting: Planting) -> None:
    factor = _factor(planting)
    for figures in _drifting(planting, "distinct_count", ("category",)):
        figures.distinct *= factor


def range_broken(planting: Planting) -> None:
    excess = planting.rng.uniform(0.3, 3)
    upwards = planting.rng.random() < 0.5
    for figures in _drifting(planting, "range_broken", NUMBERS):
        step = excess * (figures.high - figures.low)
        if upwards:
            figures.high += step
        else:
            figures.low -= step


def row_count_moved(planting: Planting) -> None:
    origin = planting.pick(table for table in planting.upstream if table.profiled)
    factor = _factor(planting)
    for table in planting.after.downstream(origin.name):
        table.growth = factor
    planting.expect_on_table("warn", "row_count", origin)


def drift_where_policy_blocks(planting: Planting) -> None:
    """Only the first model opts in."""
    drifts: list[Callable[[Planting], None]] = [null_rate_rose, mean_shifted, distinct_count_moved, range_broken]
    planting.pick([*drifts, row_count_moved])(planting)
    planting.drift_blocks = True
    planting.expect_for_first_model(replace(planting.key[planting.before.models[0].name], verdict="block"))


def unread_mean_shifted(planting: Planting) -> None:
    mean_shifted(planting, read=False)


def ids_kept_growing(planting: Planting) -> None:
    planting.place(lambda table, column: table.profiled and column.role == "id")
    planting.after.turnover = planting.rng.uniform(1.5, 10)


def ordinary_noise(planting: Planting) -> None:
    rng = planting.rng
    for table in planting.after.tables.values():
        table.growth = rng.uniform(0.7, 1.3)
        for column in table.columns:
            figures = column.figures
            figures.nulls += rng.uniform(0, 0.07) if column.nullable else 0
            figures.mean += rng.uniform(-2.4, 2.4) * figures.stdev
            figures.distinct *= rng.uniform(0.7, 1.3)
            figures.high += rng.uniform(-0.05, 0.05) * (figures.high - figures.low)


def nothing_profiled(planting: Planting) -> None:
    for pipeline in (planting.before, planting.after):
        for table in pipeline.tables.values():
            table.profiled = False
    planting.expect(Expected("warn", "unprofiled"), lambda model: True)


def nothing_changed(planting: Planting) -> None:
    """Only the jitter that every profile has."""


def _factor(planting: Planting) -> float:
    return planting.pick((planting.rng.uniform(0.1, 0.4), planting.rng.uniform(1.7, 4)))


def _drifting(planting: Planting, kind: str, roles: tuple[str, ...], *, read: bool = True) -> list[Figures]:
    """Picks a profiled column and expects a warning on it. Returns its figures, and those of all derived columns."""
    origin = planting.place(
        lambda table, column: table.profiled and column.role in roles and not column.sensitive, read=read
    )
    planting.expect_on_column("warn", kind, origin)
    return [planting.after.column(place).figures for place in planting.after.derived_columns(origin)]
