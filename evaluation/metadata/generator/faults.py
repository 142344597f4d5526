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

    def strikes(self, build: Build) -> bool:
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
        case Kind.DISTRIBUTION if column.role == "category":
            return Defect(kind, column, rng.choice((rng.uniform(0.1, 0.35), rng.uniform(2.5, 12))))
        case Kind.DISTRIBUTION if rng.random() < 0.2:
            return Defect(kind, column, rng.uniform(3, 30), "range")
        case Kind.DISTRIBUTION:
            return Defect(kind, column, rng.choice((100, 0.01, rng.uniform(1.5, 4), rng.uniform(0.2, 0.6))))
        case Kind.SCHEMA_CHANGE:
            return Defect(kind, column, how=rng.choice(("dropped", "renamed", "narrowed")))
        case Kind.ASSERTION_FAILED if rng.random() < 0.6:
            return Defect(rng.choice(COLUMN_KINDS), column, how="few_rows")
        case Kind.ASSERTION_FAILED:
            return Defect(kind, how="check")
    return Defect(kind)


def make_observable(node: Node, defect: Defect) -> None:
    if defect.how in ("check", "few_rows"):
        add_check(node, defect)
    elif defect.kind in SIGNAL_OF:
        node.signals.add(SIGNAL_OF[defect.kind])
    if defect.kind == Kind.JOB_FAILED:
        node.builder = node.builder or "airflow"
        node.schedule = "daily" if node.schedule == "hourly" else node.schedule


def add_check(node: Node, defect: Defect) -> None:
    if not any(check.kind == defect.kind and check.column is defect.column for check in node.checks):
        node.checks.append(Check(defect.kind, defect.column))


def plant(rng: Random, route: Route, kind: Kind, *, days_ago: int, recovers: bool) -> Fault:
    node, column = route[-1]
    fault = Fault(node, draw_defect(rng, kind, column), node.clock.today - days_ago * DAY)
    if not node.observed:
        node.signals |= {"operations", "profiles"}
    make_observable(node, fault.defect)
    if kind == Kind.ASSERTION_FAILED:
        node.gates = fault.defect.how == "check" or rng.random() < 0.4
    for reader, read in route[:-1]:
        if not reader.observed:
            continue
        if fault.defect.how == "few_rows":
            add_check(reader, Defect(fault.defect.kind, read))
        elif kind in COLUMN_KINDS and rng.random() < 0.15:
            add_check(reader, Defect(kind, read))
            reader.gates = rng.random() < 0.5
    if kind == Kind.FRESHNESS and rng.random() < 0.25:
        node.altered_at = node.clock.ingested - rng.randrange(HOUR, 5 * HOUR)
    if recovers:
        # A run by hand in the evening, after everything downstream was built or due.
        fault.end = node.clock.ingested - rng.randrange(HOUR // 2, HOUR)
        node.builds.append(Build(fault.end))
    return fault


def suffer(node: Node, build: Build, defect: Defect, because: list[Effect]) -> None:
    """Records a defect on a build, with what follows from it on the same asset."""
    key = (defect.kind, defect.column, defect.how == "check")
    same = (one for one in node.effects if (one.kind, one.defect.column, one.is_check) == key and one.ended is None)
    if (effect := next(same, None)) is None:
        node.effects.append(effect := Effect(node, defect, build.at, list(because)))
    elif effect.began == build.at:
        effect.because += [cause for cause in because if cause not in effect.because]
    if effect in build.effects:
        return
    build.effects.append(effect)
    if defect.kind == Kind.FRESHNESS and build.outcome == "built":
        build.outcome = "skipped" if because else "missed"
    elif defect.kind == Kind.JOB_FAILED:
        build.outcome = "failed"
        suffer(node, build, STALE, [effect])
    elif not effect.is_check and any((check.kind, check.column) == key[:2] for check in node.checks):
        suffer(node, build, Defect(defect.kind, defect.column, how="check"), [effect])


def settle(node: Node, build: Build) -> None:
    """A build that wrote data ends whatever it no longer has."""
    if build.outcome == "built":
        for effect in node.effects:
            if effect.ended is None and effect.began < build.at and effect not in build.effects:
                effect.ended = build.at


def strike_alone(fault: Fault) -> None:
    """For a fault that its readers absorb."""
    for build in fault.node.builds:
        if fault.strikes(build):
            suffer(fault.node, build, fault.defect, [])
        settle(fault.node, build)
