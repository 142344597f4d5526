"""What a profiler would measure after each build: growth, weekend dips and jitter, then the build's defects."""

from collections.abc import Iterator
from random import Random
from typing import Any

from evaluation.metadata.generator.world import Build, Column, Defect, Node
from lineage.core.kinds import Kind
from lineage.core.times import DAY, weekday

Figures = dict[str, Any]


def profiles(node: Node) -> Iterator[tuple[Build, int, dict[str, Figures]]]:
    rng = Random(node.salt + 1)
    first_id = rng.randrange(1, 10**7)
    for build, rows, ids_issued in _row_counts(rng, node):
        columns = {}
        for column in node.columns if rows else ():
            defects = _defects_of(build, column)
            if (name := name_after_change(column, defects.get(Kind.SCHEMA_CHANGE))) is None:
                continue
            if column.role == "id":
                highest = first_id + ids_issued
                lowest = highest - rows if node.growth == "per_day" else first_id
                columns[name] = {"nullCount": 0, "uniqueCount": rows, "min": str(lowest), "max": str(highest)}
            else:
                columns[name] = _column_figures(rng, column, rows, defects)
        yield build, rows, columns


def name_after_change(column: Column, change: Defect | None) -> str | None:
    """What the column is called after a schema change, if it is still there."""
    return {"dropped": None, "renamed": f"{column.name}_value"}.get(change.how if change else "", column.name)


def _defects_of(build: Build, column: Column) -> dict[Kind, Defect]:
    effects = [effect for effect in build.effects if effect.defect.column is column and not effect.is_check]
    return {effect.kind: effect.defect for effect in effects}


def _row_counts(rng: Random, node: Node) -> Iterator[tuple[Build, int, int]]:
    """Each build that wrote data, its row count, and the number of ids issued by then."""
    base = 10 ** rng.uniform(3.5, 6.5)
    trend = rng.uniform(0, 0.006)
    jitter = rng.uniform(0.005, 0.03)
    weekend = rng.choice((1, rng.uniform(0.55, 0.85)))
    growth = _growth(node)
    total = base * rng.uniform(20, 300)
    ids_issued = total
    for build in node.builds:
        age = (build.at - node.builds[0].at) // DAY
        load = base * (1 + trend * age) * (weekend if weekday(build.at) >= 5 else 1) * (1 + _jitter(rng, jitter))
        if build.outcome != "built":
            continue
        defect = _volume_defect(build)
        factor = defect.size if defect else 1
        ids_issued += load
        if growth == "cumulative" and defect and defect.how == "load":
            total += load * factor
            rows = total
        elif growth == "cumulative":
            total += load
            rows = total * factor
        elif growth == "slow":
            rows = base * (1 + trend * age / 3) * (1 + _jitter(rng, jitter / 10)) * factor
        else:
            rows = load * factor
        yield build, round(rows), round(ids_issued)


def _growth(node: Node) -> str:
    # In a cumulative table, a backfill would be an unusual load of its own, which the key does not list.
    backfilled = any(effect.ended and effect.kind in (Kind.VOLUME, Kind.FRESHNESS) for effect in node.effects)
    return "slow" if backfilled and node.growth == "cumulative" else node.growth


def _volume_defect(build: Build) -> Defect | None:
    return next((effect.defect for effect in build.effects if effect.kind == Kind.VOLUME), None)


def _column_figures(rng: Random, column: Column, rows: int, defects: dict[Kind, Defect]) -> Figures:
    share = column.nulls * (1 + _jitter(rng, 0.06))
    if nulls := defects.get(Kind.NULL_RATE):
        share += (1 - share) * (nulls.size if nulls.how != "few_rows" else 3 / rows)
    figures: Figures = {"nullCount": round(share * rows), "nullProportion": round(share, 6)}
    if share > 0.999:
        return figures
    shift = defects.get(Kind.DISTRIBUTION)
    factor = shift.size if shift and not shift.how else 1
    if column.role == "category":
        rare_value_missing = rng.random() < 0.1
        return figures | {"uniqueCount": max(1, round((column.level - rare_value_missing) * factor))}
    level = column.level * factor
    lowest = -level * shift.size if shift and shift.how == "range" else level * 0.05 * (1 + _jitter(rng, 0.04))
    return figures | {
        "mean": f"{level * (1 + _jitter(rng, 0.012)):.6g}",
        "stdev": f"{level * 0.3 * (1 + _jitter(rng, 0.02)):.6g}",
        "min": f"{lowest:.6g}",
        "max": f"{level * 2.5 * (1 + _jitter(rng, 0.04)):.6g}",
    }


def _jitter(rng: Random, spread: float) -> float:
    """Normal, but cut off at three deviations: chance must not plant an anomaly that the key lacks."""
    return max(-3, min(3, rng.gauss(0, 1))) * spread
