"""Unrelated anomalies: real ones, upstream of the symptom, that the causal rules exclude."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from msgspec import Struct

from evaluation.metadata.generator.decidable import Links
from evaluation.metadata.generator.faults import STALE, Fault, draw_defect, make_observable, strike_alone
from evaluation.metadata.generator.reach import Arrival, reach
from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Defect, Effect, Node, World
from lineage.core.kinds import SIGNAL_KINDS, Kind
from lineage.core.times import HOUR

# When one anomaly is excluded for several reasons, the last of these that applies is the one recorded.
REASONS = ("wrong kind", "no column path", "same kind explains it", "began later", "ended earlier")


class Oddity(Struct, frozen=True):
    node: Node
    kind: Kind
    reason: str


def change_usage(rng: Random, node: Node) -> None:
    node.has_usage = True
    node.usage_change = (rng.choice((rng.uniform(8, 40), rng.uniform(0, 0.05))), rng.randint(2, 4))


def choose_noisy(rng: Random, world: World, percent: int) -> list[Node]:
    """Up to half are on the fault's path or feed it directly. The rest are anywhere."""
    count = int(len(world.nodes) * percent / 100 + rng.random())
    eligible = [node for node in world.nodes if node.observed and not _rows_disturbed(node)]
    path = [node for node in world.nodes if node.effects] or world.stand_ins()
    close = {near for node in path for near in (node, *node.parents)} - set(world.stand_ins())
    beside = [node for node in eligible if node in close]
    chosen = rng.sample(beside, min(len(beside), (count + rng.randint(0, 1)) // 2))
    others = [node for node in eligible if node not in chosen]
    return chosen + rng.sample(others, min(len(others), count - len(chosen)))


class Noise:
    def __init__(self, rng: Random, world: World, links: Links, noisy: list[Node], column: Column | None) -> None:
        self.rng = rng
        self.world = world
        self.links = links
        self.noisy = noisy
        self.column = column
        self._stand_ins = world.stand_ins()
        self._arrivals: dict[Node, list[tuple[Effect, Arrival]]] = defaultdict(list)
        doubtful = set(noisy)
        implied = [Effect(one.node, _ids(one.node), one.began, []) for one in links if one.kind == Kind.VOLUME]
        for effect in (*links, *implied):
            for node, arrival in reach(effect, doubtful).items():
                self._arrivals[node].append((effect, arrival))

    def scatter(self) -> list[Oddity]:
        return [self._place(node) for node in self.noisy]

    def _place(self, node: Node) -> Oddity:
        for kind in self.rng.sample(SIGNAL_KINDS, len(SIGNAL_KINDS)):
            if kind == Kind.USAGE:
                break
            for fault in self._candidates(node, kind):
                if reason := self._excluded(fault):
                    make_observable(node, fault.defect)
                    strike_alone(fault)
                    return Oddity(node, kind, reason)
        change_usage(self.rng, node)
        return Oddity(node, Kind.USAGE, "never a cause")

    def _candidates(self, node: Node, kind: Kind) -> Iterator[Fault]:
        """Lasting ones first, as a rule: they are the harder to dismiss."""
        rng = self.rng
        builds = node.builds
        used = [one.defect.column for one in node.effects] + [check.column for check in node.checks] + [self.column]
        free = [column for column in node.columns[1:] if column not in used]
        if kind == Kind.SCHEMA_CHANGE:
            free = [column for column in free if column is node.spare]
        # It must not be a symptom, nor change the course of the planted fault.
        if node in self._stand_ins and not (node is self.world.asked and self.column):
            return
        if not free:
            return
        if (node.effects or node in self._stand_ins) and kind not in (*COLUMN_KINDS, Kind.SCHEMA_CHANGE):
            return
        if kind == Kind.JOB_FAILED and node.schedule == "hourly":
            return
        blip = rng.randint(2, min(12, len(builds) // 3))
        spans = [(rng.randint(1, min(6, len(builds) // 5)), None), (1, None), (blip, builds[1 - blip].at)]
        if rng.random() < 0.15:
            spans.reverse()
        for back, end in spans:
            if end is None or kind != Kind.SCHEMA_CHANGE:
                for column in rng.sample(free, min(len(free), 2)):
                    yield Fault(node, draw_defect(rng, kind, column), builds[-back].at, end)

    def _excluded(self, fault: Fault) -> str:
        """Why it explains nothing, or nothing if it might."""
        if not self.links:
            return "no symptom"
        reasons = [
            self._against(fault, defect, effect, arrival)
            for effect, arrival in self._arrivals[fault.node]
            for defect in _shows_as(fault)
        ]
        return max(reasons, key=REASONS.index, default="behind a good asset") if all(reasons) else ""

    def _against(self, fault: Fault, defect: Defect, effect: Effect, arrival: Arrival) -> str:
        if reason := arrival.fits(defect, effect.defect):
            return reason
        last_good = fault.node.last_built(fault.start - 1)
        if last_good and last_good.at > effect.began + HOUR:
            return "began later"
        if fault.end and fault.end + HOUR < arrival.read_at:
            return "ended earlier"
        same = any(one.kind == effect.kind and one.node is not effect.node for one in self.links.get(effect, ()))
        differs = defect.kind not in (effect.kind, Kind.ASSERTION_FAILED)
        return "same kind explains it" if same and differs else ""


def _rows_disturbed(node: Node) -> bool:
    """An asset with missed, emptied or repeated builds might never show a second anomaly."""
    return any(one.kind in (Kind.FRESHNESS, Kind.VOLUME) or one.ended for one in node.effects)


def _shows_as(fault: Fault) -> list[Defect]:
    defect = fault.defect
    if defect.how == "few_rows":
        return [Defect(defect.kind, defect.column, how="check")]
    return [defect, *{Kind.JOB_FAILED: [STALE], Kind.VOLUME: [_ids(fault.node)]}.get(defect.kind, [])]


def _ids(node: Node) -> Defect:
    """A change in the row count is also one in the number of distinct ids."""
    return Defect(Kind.DISTRIBUTION, node.columns[0])
