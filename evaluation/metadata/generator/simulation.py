"""Runs the pipeline's builds in order, so that each planted fault spreads as far as its readers let it."""

from random import Random

from evaluation.metadata.generator.faults import STALE, Fault, Route, settle, suffer
from evaluation.metadata.generator.world import COLUMN_KINDS, Build, Column, Defect, Effect, Node, World
from lineage.core.kinds import Kind

FAILS = Defect(Kind.JOB_FAILED)
# The chance that a reader off the planted route shrugs a defect off, and that one turns it into another kind.
ABSORBS = 0.3
CONVERTS = 0.33


class Simulation:
    def __init__(self, rng: Random, world: World, faults: list[Fault], routes: list[Route]) -> None:
        self.rng = rng
        self.world = world
        self.faults = faults
        self._on_route = {(route[step][0], route[step + 1][0]) for route in routes for step in range(len(route) - 1)}
        # A reader's SQL does not change from one day to the next.
        self._reactions: dict[tuple[Node, Effect], list[Defect]] = {}

    def run(self) -> None:
        start = min(fault.start for fault in self.faults)
        for node in reversed(self.world.nodes):
            own = [fault for fault in self.faults if fault.node is node]
            if own or any(parent.effects for parent in node.parents):
                for build in node.builds:
                    if build.at >= start:
                        self._build(node, build, [fault.defect for fault in own if fault.strikes(build)])

    def _build(self, node: Node, build: Build, own: list[Defect]) -> None:
        met = [effect for parent in node.parents if parent.effects for effect in parent.state(build.at)]
        defects: list[tuple[Defect, list[Effect]]] = [(defect, []) for defect in own]
        for effect in met:
            if (node, effect) not in self._reactions:
                self._reactions[node, effect] = self._react(node, effect)
            defects += [(defect, [effect]) for defect in self._reactions[node, effect]]
        # A build that never starts cannot fail, and one that fails writes nothing.
        for stopper in (STALE, FAILS):
            if stopped := [pair for pair in defects if pair[0] == stopper]:
                defects = stopped
                break
        for defect, because in defects:
            suffer(node, build, defect, because)
        settle(node, build)

    def _react(self, node: Node, effect: Effect) -> list[Defect]:
        rng = self.rng
        parent = effect.node
        defect = effect.defect
        can_fail = node.form == "table" and bool(node.builder)
        if effect.is_check:
            return [STALE] if parent.gates and node.form != "dashboard" else []
        if (node, parent) not in self._on_route and node.form == "table" and rng.random() < ABSORBS:
            return []
        converts = node.form == "table" and effect.visible and rng.random() < CONVERTS
        columns = [
            column
            for column in node.columns[1:]
            if any(source is parent and defect.column in (None, read) for source, read in column.sources)
        ]
        match defect.kind:
            case Kind.JOB_FAILED:
                # Otherwise the reader meets only the staleness that the failure left.
                if converts and can_fail:
                    self._reactions.update({(node, one): [] for one in parent.effects if effect in one.because})
                    return [FAILS]
                return []
            case Kind.FRESHNESS if not converts:
                return [STALE]
            case Kind.FRESHNESS if parent is node.parents[0]:
                return [Defect(Kind.VOLUME, size=rng.choice((0, rng.uniform(0.03, 0.2))), how="load")]
            case Kind.FRESHNESS:
                return [Defect(Kind.NULL_RATE, column, rng.uniform(0.15, 0.7)) for column in columns]
            case Kind.VOLUME:
                return self._to_volume(node, effect, columns, converts=converts)
            case Kind.SCHEMA_CHANGE if columns:
                return self._to_schema_change(node, defect, columns, can_fail=can_fail)
            case kind if kind in COLUMN_KINDS and columns:
                if converts and can_fail and rng.random() < 0.6:
                    return [FAILS]
                return [self._passed_on(defect, column, converts=converts) for column in columns]
        return []

    def _to_volume(self, node: Node, effect: Effect, columns: list[Column], *, converts: bool) -> list[Defect]:
        size = max(effect.defect.size, 0.03)
        joined = effect.node is not node.parents[0]
        if joined and size < 1 and effect.visible and self.rng.random() < 0.55:
            return [Defect(Kind.NULL_RATE, column, (1 - size) * self.rng.uniform(0.5, 0.95)) for column in columns]
        sums = [column for column in columns if column.role == "measure"]
        if converts and size < 0.3 and self.rng.random() < 0.5:
            return [STALE]
        if converts and sums:
            return [Defect(Kind.DISTRIBUTION, column, size) for column in sums]
        return [Defect(Kind.VOLUME, size=size, how=effect.defect.how)]

    def _to_schema_change(self, node: Node, defect: Defect, columns: list[Column], *, can_fail: bool) -> list[Defect]:
        luck = self.rng.random()
        if node.form != "table" or (node.observed and luck < 0.15):
            return [Defect(Kind.SCHEMA_CHANGE, column, how=defect.how) for column in columns]
        if can_fail and luck < 0.75:
            return [FAILS]
        if defect.how == "narrowed":
            return [Defect(Kind.DISTRIBUTION, column, self.rng.uniform(0.1, 0.35)) for column in columns]
        return [Defect(Kind.NULL_RATE, column, 1) for column in columns]

    def _passed_on(self, defect: Defect, column: Column, *, converts: bool) -> Defect:
        if converts and defect.kind == Kind.DISTRIBUTION:
            # A safe cast turns what it cannot read into nulls.
            return Defect(Kind.NULL_RATE, column, self.rng.uniform(0.15, 0.6))
        if converts and column.role == "measure" and defect.size >= 0.4:
            # Nulls are filled with zeros.
            return Defect(Kind.DISTRIBUTION, column, max(1 - defect.size, 0.01))
        return Defect(defect.kind, column, defect.size, defect.how)
