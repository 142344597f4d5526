"""Runs the pipeline's builds in order, so that each planted fault spreads as far as its readers let it."""

from random import Random

from evaluation.metadata.generator.faults import STALE, Fault, Route, end_fixed_effects, record_defect
from evaluation.metadata.generator.world import COLUMN_KINDS, Build, Column, Defect, Effect, Node, World
from lineage.core.kinds import Kind

DefectWithCauses = tuple[Defect, list[Effect]]

FAILS = Defect(Kind.JOB_FAILED)
# The chance that a reader off the planted route is not affected by a defect.
ABSORB_CHANCE = 0.3
# The chance that a reader turns a defect into one of another kind.
CONVERT_CHANCE = 0.33


def _can_fail(node: Node) -> bool:
    return node.form == "table" and bool(node.builder)


def _affected_columns(node: Node, effect: Effect) -> list[Column]:
    """The reader's columns that are made from the defective column, or from any column if the defect has none."""
    affected = []
    for column in node.columns[1:]:
        if any(source is effect.node and effect.defect.column in (None, read) for source, read in column.sources):
            affected.append(column)
    return affected


class Simulation:
    def __init__(self, rng: Random, world: World, faults: list[Fault], routes: list[Route]) -> None:
        self.rng = rng
        self.world = world
        self.faults = faults
        self._on_route = {(route[step][0], route[step + 1][0]) for route in routes for step in range(len(route) - 1)}
        # A reader's SQL does not change, so it reacts to an effect in the same way on every build.
        self._reactions: dict[tuple[Node, Effect], list[Defect]] = {}

    def run(self) -> None:
        start = min(fault.start for fault in self.faults)
        for node in reversed(self.world.nodes):
            planted = [fault for fault in self.faults if fault.node is node]
            if not planted and not any(parent.effects for parent in node.parents):
                continue
            for build in node.builds:
                if build.at >= start:
                    self._build(node, build, planted)

    def _build(self, node: Node, build: Build, planted: list[Fault]) -> None:
        defects: list[DefectWithCauses] = [(fault.defect, []) for fault in planted if fault.affects(build)]
        defects += self._inherited_defects(node, build)
        # A build that never starts cannot fail, and one that fails writes nothing.
        for stopper in (STALE, FAILS):
            if stopped := [(defect, because) for defect, because in defects if defect == stopper]:
                defects = stopped
                break
        for defect, because in defects:
            record_defect(node, build, defect, because)
        end_fixed_effects(node, build)

    def _inherited_defects(self, node: Node, build: Build) -> list[DefectWithCauses]:
        upstream = [effect for parent in node.parents if parent.effects for effect in parent.effects_at(build.at)]
        defects: list[DefectWithCauses] = []
        for effect in upstream:
            if (node, effect) not in self._reactions:
                self._reactions[node, effect] = self._react(node, effect)
            defects += [(defect, [effect]) for defect in self._reactions[node, effect]]
        return defects

    def _react(self, node: Node, effect: Effect) -> list[Defect]:
        """The defects that a parent's effect causes in this reader."""
        parent = effect.node
        if effect.is_check:
            return [STALE] if parent.checks_block_readers and node.form != "dashboard" else []
        if node.form != "table":
            return self._react_by_kind(node, effect, converts=False)
        if (node, parent) not in self._on_route and self.rng.random() < ABSORB_CHANCE:
            return []
        converts = effect.visible and self.rng.random() < CONVERT_CHANCE
        return self._react_by_kind(node, effect, converts=converts)

    def _react_by_kind(self, node: Node, effect: Effect, *, converts: bool) -> list[Defect]:
        columns = _affected_columns(node, effect)
        match effect.kind:
            case Kind.JOB_FAILED:
                return self._react_to_failure(node, effect, converts=converts)
            case Kind.FRESHNESS:
                return self._react_to_staleness(node, effect, columns, converts=converts)
            case Kind.VOLUME:
                return self._react_to_volume(node, effect, columns, converts=converts)
            case Kind.SCHEMA_CHANGE if columns:
                return self._react_to_schema_change(node, effect.defect, columns)
            case kind if kind in COLUMN_KINDS and columns:
                return self._react_to_bad_values(node, effect.defect, columns, converts=converts)
        return []

    def _react_to_failure(self, node: Node, effect: Effect, *, converts: bool) -> list[Defect]:
        """The reader either fails too, or reacts only to the staleness that the failure left. It never does both."""
        if not (converts and _can_fail(node)):
            return []
        for other in effect.node.effects:
            if effect in other.because:
                self._reactions[node, other] = []
        return [FAILS]

    def _react_to_staleness(self, node: Node, effect: Effect, columns: list[Column], *, converts: bool) -> list[Defect]:
        rng = self.rng
        if not converts:
            return [STALE]
        if effect.node is node.parents[0]:
            return [Defect(Kind.VOLUME, size=rng.choice((0, rng.uniform(0.03, 0.2))), how="load")]
        return [Defect(Kind.NULL_RATE, column, rng.uniform(0.15, 0.7)) for column in columns]

    def _react_to_bad_values(
        self, node: Node, defect: Defect, columns: list[Column], *, converts: bool
    ) -> list[Defect]:
        if converts and _can_fail(node) and self.rng.random() < 0.6:
            return [FAILS]
        return [self._passed_on(defect, column, converts=converts) for column in columns]

    def _react_to_volume(self, node: Node, effect: Effect, columns: list[Column], *, converts: bool) -> list[Defect]:
        size = max(effect.defect.size, 0.03)
        joined = effect.node is not node.parents[0]
        if joined and size < 1 and effect.visible and self.rng.random() < 0.55:
            # Rows that are missing from a joined table become nulls.
            return [Defect(Kind.NULL_RATE, column, (1 - size) * self.rng.uniform(0.5, 0.95)) for column in columns]
        if converts and (converted := self._convert_volume(size, columns)):
            return converted
        return [Defect(Kind.VOLUME, size=size, how=effect.defect.how)]

    def _convert_volume(self, size: float, columns: list[Column]) -> list[Defect]:
        """A nearly empty input may stop the build. Otherwise the reader's sums change with the row count."""
        if size < 0.3 and self.rng.random() < 0.5:
            return [STALE]
        return [Defect(Kind.DISTRIBUTION, column, size) for column in columns if column.role == "measure"]

    def _react_to_schema_change(self, node: Node, defect: Defect, columns: list[Column]) -> list[Defect]:
        roll = self.rng.random()
        if node.form != "table" or (node.observed and roll < 0.15):
            return [Defect(Kind.SCHEMA_CHANGE, column, how=defect.how) for column in columns]
        if _can_fail(node) and roll < 0.75:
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
