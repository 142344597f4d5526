"""Faults: their sizes, where they enter, and what they do to the asset they enter at."""

from dataclasses import dataclass
from random import Random

from evaluation.metadata.generator.world import (
    COLUMN_KINDS,
    SIGNAL_OF,
    Build,
    Check,
    Column,
    Defect,
    Effect,
    Node,
    World,
)
from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR

DAYS_AGO = (0, 0, 0, 1, 1, 2, 2, 3, 4, 8)
STALE = Defect(Kind.FRESHNESS)


@dataclass(eq=False)
class Fault:
    node: Node
    defect: Defect
    start: int
    # The first good build after it.
    end: int | None = None

    @property
    def kind(self) -> Kind:
        return Kind.ASSERTION_FAILED if self.defect.how in ("check", "few_rows") else self.defect.kind

    def affects(self, build: Build) -> bool:
        return self.start <= build.at and (self.end is None or build.at < self.end)


# From the asset asked about back to a cause, with the column that joins them.
Route = list[tuple[Node, Column]]


def draw_route(rng: Random, world: World, *, shortest: int) -> Route | None:
    derived = [column for column in world.asked.columns[1:] if column.sources]
    route = [(world.asked, rng.choice(derived))]
    length = max(shortest, rng.choice((0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 12)))
    while route[-1][1].sources and (len(route) <= length or route[-1][0].form != "table"):
        route.append(rng.choice(route[-1][1].sources))
    return None if route[-1][0].schedule == "weekly" else route


def draw_defect(rng: Random, kind: Kind, column: Column) -> Defect:
    match kind:
        case Kind.VOLUME:
            size = rng.choice((0, rng.uniform(0.05, 0.3), rng.uniform(0.3, 0.6), rng.uniform(1.7, 3)))
            return Defect(kind, size=size, how="load" if size < 0.3 and rng.random() < 0.4 else "")
        case Kind.NULL_RATE:
            return Defect(kind, column, rng.choice((rng.uniform(0.12, 0.25), rng.uniform(0.25, 0.95))))
        case Kind.DISTRIBUTION:
            return _draw_distribution_shift(rng, column)
        case Kind.SCHEMA_CHANGE:
            return Defect(kind, column, how=rng.choice(("dropped", "renamed", "narrowed")))
        case Kind.ASSERTION_FAILED if rng.random() < 0.6:
            return Defect(rng.choice(COLUMN_KINDS), column, how="few_rows")
        case Kind.ASSERTION_FAILED:
            return Defect(kind, how="check")
    return Defect(kind)


def _draw_distribution_shift(rng: Random, column: Column) -> Defect:
    if column.role == "category":
        return Defect(Kind.DISTRIBUTION, column, rng.choice((rng.uniform(0.1, 0.35), rng.uniform(2.5, 12))))
    if rng.random() < 0.2:
        return Defect(Kind.DISTRIBUTION, column, rng.uniform(3, 30), "range")
    return Defect(Kind.DISTRIBUTION, column, rng.choice((100, 0.01, rng.uniform(1.5, 4), rng.uniform(0.2, 0.6))))


def make_observable(node: Node, defect: Defect) -> None:
    if defect.how in ("check", "few_rows"):
        add_check(node, defect)
    elif defect.kind in SIGNAL_OF:
        node.signals.add(SIGNAL_OF[defect.kind])
    if defect.kind == Kind.JOB_FAILED:
        node.builder = node.builder or "airflow"
        node.schedule = "daily" if node.schedule == "hourly" else node.schedule


def add_check(node: Node, defect: Defect) -> None:
    if not _has_check(node, defect):
        node.checks.append(Check(defect.kind, defect.column))


def _has_check(node: Node, defect: Defect) -> bool:
    return any(check.kind == defect.kind and check.column is defect.column for check in node.checks)


def plant(rng: Random, route: Route, kind: Kind, *, days_ago: int, recovers: bool) -> Fault:
    node, column = route[-1]
    fault = Fault(node, draw_defect(rng, kind, column), node.clock.today - days_ago * DAY)
    if not node.observed:
        node.signals |= {"operations", "profiles"}
    make_observable(node, fault.defect)
    if kind == Kind.ASSERTION_FAILED:
        node.checks_block_readers = fault.defect.how == "check" or rng.random() < 0.4
    _add_downstream_checks(rng, route, fault.defect)
    if kind == Kind.FRESHNESS and rng.random() < 0.25:
        node.altered_at = node.clock.ingested - rng.randrange(HOUR, 5 * HOUR)
    if recovers:
        # A run by hand in the evening, after everything downstream was built or due.
        fault.end = node.clock.ingested - rng.randrange(HOUR // 2, HOUR)
        node.builds.append(Build(fault.end))
    return fault


def _add_downstream_checks(rng: Random, route: Route, defect: Defect) -> None:
    """A defect in a few rows is visible only to checks, so every observed asset on the route gets one."""
    for reader, column in route[:-1]:
        if not reader.observed:
            continue
        if defect.how == "few_rows":
            add_check(reader, Defect(defect.kind, column))
        elif defect.kind in COLUMN_KINDS and rng.random() < 0.15:
            add_check(reader, Defect(defect.kind, column))
            reader.checks_block_readers = rng.random() < 0.5


def record_defect(node: Node, build: Build, defect: Defect, because: list[Effect]) -> None:
    """Records a defect on a build, with what follows from it on the same asset."""
    effect = _continue_or_start_effect(node, build, defect, because)
    if effect in build.effects:
        return
    build.effects.append(effect)
    if defect.kind == Kind.FRESHNESS and build.outcome == "built":
        build.outcome = "skipped" if because else "missed"
    elif defect.kind == Kind.JOB_FAILED:
        build.outcome = "failed"
        record_defect(node, build, STALE, [effect])
    elif not effect.is_check and _has_check(node, defect):
        record_defect(node, build, Defect(defect.kind, defect.column, how="check"), [effect])


def _continue_or_start_effect(node: Node, build: Build, defect: Defect, because: list[Effect]) -> Effect:
    wanted = (defect.kind, defect.column, defect.how == "check")
    for effect in node.effects:
        if effect.ended is None and (effect.kind, effect.defect.column, effect.is_check) == wanted:
            if effect.began == build.at:
                effect.because += [cause for cause in because if cause not in effect.because]
            return effect
    effect = Effect(node, defect, build.at, list(because))
    node.effects.append(effect)
    return effect


def end_fixed_effects(node: Node, build: Build) -> None:
    """A build that wrote data ends every earlier effect that it does not have itself."""
    if build.outcome == "built":
        for effect in node.effects:
            if effect.ended is None and effect.began < build.at and effect not in build.effects:
                effect.ended = build.at


def apply_without_spreading(fault: Fault) -> None:
    """Records the fault on its own asset only. No reader is affected."""
    for build in fault.node.builds:
        if fault.affects(build):
            record_defect(fault.node, build, fault.defect, [])
        end_fixed_effects(fault.node, build)
