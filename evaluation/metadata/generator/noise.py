"""Unrelated anomalies: real ones, upstream of the symptom, that the causal rules exclude."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from msgspec import Struct

from evaluation.metadata.generator.decidable import Links
from evaluation.metadata.generator.explanations import Arrival, walk_upstream
from evaluation.metadata.generator.faults import STALE, Fault, apply_without_spreading, draw_defect, make_observable
from evaluation.metadata.generator.recipe import ANOMALY_KINDS
from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Defect, Effect, Node, World
from lineage.core.kinds import Kind
from lineage.core.times import HOUR

# When one anomaly is excluded for several reasons, the last of these that applies is the one recorded.
REASONS = ("wrong kind", "no column path", "same kind explains it", "began later", "ended earlier")


class UnrelatedAnomaly(Struct, frozen=True):
    node: Node
    kind: Kind
    reason: str


def change_usage(rng: Random, node: Node) -> None:
    node.has_usage = True
    node.usage_change = (rng.choice((rng.uniform(8, 40), rng.uniform(0, 0.05))), rng.randint(2, 4))


def choose_noisy(rng: Random, world: World, percent: int) -> list[Node]:
    """The assets that get an unrelated anomaly. Up to half are on the fault's path or feed it directly."""
    count = int(len(world.nodes) * percent / 100 + rng.random())
    eligible = [node for node in world.nodes if node.observed and not _rows_disturbed(node)]
    near_path = _near_fault_path(world)
    nearby = [node for node in eligible if node in near_path]
    chosen = rng.sample(nearby, min(len(nearby), (count + rng.randint(0, 1)) // 2))
    others = [node for node in eligible if node not in chosen]
    return chosen + rng.sample(others, min(len(others), count - len(chosen)))


def _near_fault_path(world: World) -> set[Node]:
    path = [node for node in world.nodes if node.effects] or world.nearest_observed()
    parents = [parent for node in path for parent in node.parents]
    return {*path, *parents} - set(world.nearest_observed())


class Noise:
    def __init__(self, rng: Random, world: World, links: Links, noisy: list[Node], column: Column | None) -> None:
        self.rng = rng
        self.world = world
        self.links = links
        self.noisy = noisy
        self.column = column
        self._nearest_observed = world.nearest_observed()
        self._arrivals: dict[Node, list[tuple[Effect, Arrival]]] = defaultdict(list)
        doubtful = set(noisy)
        implied = [
            Effect(effect.node, _distinct_ids_defect(effect.node), effect.began, [])
            for effect in links
            if effect.kind == Kind.VOLUME
        ]
        for effect in (*links, *implied):
            for node, arrival in walk_upstream(effect, doubtful).items():
                self._arrivals[node].append((effect, arrival))

    def scatter(self) -> list[UnrelatedAnomaly]:
        return [self._place(node) for node in self.noisy]

    def _place(self, node: Node) -> UnrelatedAnomaly:
        for kind in self.rng.sample(ANOMALY_KINDS, len(ANOMALY_KINDS)):
            if kind == Kind.USAGE:
                break
            for fault in self._candidates(node, kind):
                if reason := self._why_unrelated(fault):
                    make_observable(node, fault.defect)
                    apply_without_spreading(fault)
                    return UnrelatedAnomaly(node, kind, reason)
        change_usage(self.rng, node)
        return UnrelatedAnomaly(node, Kind.USAGE, "never a cause")

    def _candidates(self, node: Node, kind: Kind) -> Iterator[Fault]:
        """Anomalies to try. Ongoing ones usually come first, because they are harder to dismiss."""
        rng = self.rng
        builds = node.builds
        columns = self._free_columns(node, kind)
        if not columns or not self._can_host(node, kind):
            return
        blip = rng.randint(2, min(12, len(builds) // 3))
        spans = [(rng.randint(1, min(6, len(builds) // 5)), None), (1, None), (blip, builds[1 - blip].at)]
        if rng.random() < 0.15:
            spans.reverse()
        for builds_ago, end in spans:
            if end is None or kind != Kind.SCHEMA_CHANGE:
                for column in rng.sample(columns, min(len(columns), 2)):
                    yield Fault(node, draw_defect(rng, kind, column), builds[-builds_ago].at, end)

    def _free_columns(self, node: Node, kind: Kind) -> list[Column]:
        used = [effect.defect.column for effect in node.effects]
        used += [check.column for check in node.checks]
        used.append(self.column)
        free = [column for column in node.columns[1:] if column not in used]
        if kind == Kind.SCHEMA_CHANGE:
            return [column for column in free if column is node.spare]
        return free

    def _can_host(self, node: Node, kind: Kind) -> bool:
        """The anomaly must not be a symptom, nor change the course of the planted fault."""
        shows_symptoms = node in self._nearest_observed
        asked_about_one_column = node is self.world.asked and self.column is not None
        if shows_symptoms and not asked_about_one_column:
            return False
        if (node.effects or shows_symptoms) and kind not in (*COLUMN_KINDS, Kind.SCHEMA_CHANGE):
            return False
        return not (kind == Kind.JOB_FAILED and node.schedule == "hourly")

    def _why_unrelated(self, fault: Fault) -> str:
        """The reason why the anomaly explains no symptom. Empty if it might explain one."""
        if not self.links:
            return "no symptom"
        reasons = [
            self._why_not_explained(fault, defect, effect, arrival)
            for effect, arrival in self._arrivals[fault.node]
            for defect in _shows_as(fault)
        ]
        return max(reasons, key=REASONS.index, default="behind a good asset") if all(reasons) else ""

    def _why_not_explained(self, fault: Fault, defect: Defect, effect: Effect, arrival: Arrival) -> str:
        if reason := arrival.mismatch(defect, effect.defect):
            return reason
        last_good = fault.node.last_built(fault.start - 1)
        if last_good and last_good.at > effect.began + HOUR:
            return "began later"
        if fault.end and fault.end + HOUR < arrival.read_at:
            return "ended earlier"
        has_same_kind_explainer = any(
            explainer.kind == effect.kind and explainer.node is not effect.node
            for explainer in self.links.get(effect, ())
        )
        is_other_kind = defect.kind not in (effect.kind, Kind.ASSERTION_FAILED)
        return "same kind explains it" if has_same_kind_explainer and is_other_kind else ""


def _rows_disturbed(node: Node) -> bool:
    """An asset with missed, emptied or repeated builds might never show a second anomaly."""
    return any(effect.kind in (Kind.FRESHNESS, Kind.VOLUME) or effect.ended for effect in node.effects)


def _shows_as(fault: Fault) -> list[Defect]:
    defect = fault.defect
    if defect.how == "few_rows":
        return [Defect(defect.kind, defect.column, how="check")]
    return [defect, *{Kind.JOB_FAILED: [STALE], Kind.VOLUME: [_distinct_ids_defect(fault.node)]}.get(defect.kind, [])]


def _distinct_ids_defect(node: Node) -> Defect:
    """A change in the row count is also one in the number of distinct ids."""
    return Defect(Kind.DISTRIBUTION, node.columns[0])
