"""Changes that only a profile shows. Each is clear of its threshold, on one side or the other."""

from collections.abc import Callable

from msgspec.structs import replace

from evaluation.gate.pipeline import Figures
from evaluation.gate.planting import Expected, Planting

NUMBERS = ("measure", "count")


def null_rate_rose(it: Planting) -> None:
    rise = it.rng.uniform(0.13, 0.6)
    for figures in _drifting(it, "null_rate", (*NUMBERS, "category")):
        figures.nulls += rise


def mean_shifted(it: Planting, *, read: bool = True) -> None:
    deviations = it.rng.uniform(3.5, 7) if it.rng.random() < 0.7 else -it.rng.uniform(3.5, 4)
    for figures in _drifting(it, "mean_shift", NUMBERS, read=read):
        figures.mean += deviations * figures.stdev


def distinct_count_moved(it: Planting) -> None:
    factor = _factor(it)
    for figures in _drifting(it, "distinct_count", ("category",)):
        figures.distinct *= factor


def range_broken(it: Planting) -> None:
    excess = it.rng.uniform(0.3, 3)
    upwards = it.rng.random() < 0.5
    for figures in _drifting(it, "range_broken", NUMBERS):
        step = excess * (figures.high - figures.low)
        figures.low, figures.high = (
            (figures.low, figures.high + step) if upwards else (figures.low - step, figures.high)
        )


def row_count_moved(it: Planting) -> None:
    origin = it.pick(table for table in it.upstream if table.profiled)
    factor = _factor(it)
    for table in it.after.below(origin.name):
        table.growth = factor
    it.on_table("warn", "row_count", origin)


def drift_where_policy_blocks(it: Planting) -> None:
    """Only the first model opts in."""
    drifts: list[Callable[[Planting], None]] = [null_rate_rose, mean_shifted, distinct_count_moved, range_broken]
    it.pick([*drifts, row_count_moved])(it)
    it.drift_blocks = True
    it.on_first(replace(it.key[it.before.models[0].name], verdict="block"))


def unread_mean_shifted(it: Planting) -> None:
    mean_shifted(it, read=False)


def ids_kept_growing(it: Planting) -> None:
    it.place(lambda table, column: table.profiled and column.role == "id")
    it.after.turnover = it.rng.uniform(1.5, 10)


def ordinary_noise(it: Planting) -> None:
    rng = it.rng
    for table in it.after.tables.values():
        table.growth = rng.uniform(0.7, 1.3)
        for column in table.columns:
            figures = column.figures
            figures.nulls += rng.uniform(0, 0.07) if column.nullable else 0
            figures.mean += rng.uniform(-2.4, 2.4) * figures.stdev
            figures.distinct *= rng.uniform(0.7, 1.3)
            figures.high += rng.uniform(-0.05, 0.05) * (figures.high - figures.low)


def nothing_profiled(it: Planting) -> None:
    for pipeline in (it.before, it.after):
        for table in pipeline.tables.values():
            table.profiled = False
    it.expect(Expected("warn", "unprofiled"), lambda model: True)


def nothing_changed(it: Planting) -> None:
    """But for the jitter that every profile has."""


def _factor(it: Planting) -> float:
    return it.pick((it.rng.uniform(0.1, 0.4), it.rng.uniform(1.7, 4)))


def _drifting(it: Planting, kind: str, roles: tuple[str, ...], *, read: bool = True) -> list[Figures]:
    """Of a profiled column, and of all that carry its values."""
    origin = it.place(lambda table, column: table.profiled and column.role in roles and not column.sensitive, read=read)
    it.on_column("warn", kind, origin)
    return [it.after.column(place).figures for place in it.after.made_from(origin)]
