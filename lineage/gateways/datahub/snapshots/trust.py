"""Reads everything upstream of many assets at once, and makes the Snapshot that each one's trust grade needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from lineage.core.snapshot import Asset, Edge, Gap, Governance, Snapshot, make_snapshot
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph.crawl import Crawl, Progress
from lineage.gateways.datahub.graph.siblings import merge_siblings
from lineage.gateways.datahub.signals.governance import read_governance
from lineage.gateways.diagnosis.memory import Memory

HOLDS_UNKNOWN = "Only the server knows of holds, so none was counted."


class Reach(msgspec.Struct, frozen=True, kw_only=True):
    """How far upstream a trust grade looks."""

    max_hops: int | None = None
    jobs: bool = True
    # Whether a dbt node and its table are one asset.
    siblings: bool = True


class BoundedCrawl(Crawl):
    """A crawl that stops soon after `max_hops`.

    Siblings are only known once the crawl is over, so each hop is allowed two levels: a dbt node and its table.
    """

    def __init__(self, catalog: Catalog, urns: Sequence[str], reach: Reach, progress: Progress) -> None:
        self._levels = dict.fromkeys(urns, 0)
        self._max_level: int | None = None
        if reach.max_hops:
            self._max_level = 2 * reach.max_hops + 3 if reach.siblings else reach.max_hops + 1
        super().__init__(catalog, urns[0], "UPSTREAM", progress, more=urns[1:])

    def _admit(self, reached_from: str, urns: Iterable[str]) -> list[str]:
        level = self._levels[reached_from] + 1
        if self._max_level and level > self._max_level:
            if set(urns) - self._seen:
                self.gaps.append(Gap(reached_from, "The walk stopped here."))
            return []
        new = super()._admit(reached_from, urns)
        self._levels.update(dict.fromkeys(new, level))
        return new


class TrustSnapshots:
    def __init__(self, crawl: Crawl, reach: Reach) -> None:
        self._crawl = crawl
        self._reach = reach
        entities = crawl.entities
        if not reach.siblings:
            entities = {urn: replace(entity, twins=()) for urn, entity in entities.items()}
        # A grade does not look at columns, and they would be most of a snapshot.
        self._assets = {urn: replace(asset, columns=()) for urn, asset in merge_siblings(entities).items()}
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._written_by_skipped_job: set[str] = set()
        for edge in sorted(set(crawl.edges_between(self._assets))):
            if reach.jobs or entity_type(edge.upstream) != "dataJob":
                self._parents[edge.downstream].append(edge.upstream)
            else:
                self._written_by_skipped_job.add(edge.downstream)
        self._shortfalls: dict[str, list[Gap]] = defaultdict(list)
        for gap in crawl.shortfalls(self._assets):
            self._shortfalls[gap.asset].append(gap)

    def inspect(self, urns: Sequence[str], sensitive: Collection[str], memory: Memory, at: int) -> None:
        """Reads the governance and holds of these assets and their upstream. Call it before `snapshot`."""
        assets = [self._assets[urn] for urn in sorted(self._hops_from(self._assets[urn].urn for urn in urns))]
        entities = [self._crawl.entities[urn] for asset in assets for urn in asset.urns]
        live = [entity for entity in entities if entity.presence == "present"]
        self._at = at
        self._governance, unread = read_governance(self._crawl.catalog, live, sensitive, at)
        self._holds = memory.holds(assets)
        for gap in unread:
            asset = self._assets[gap.asset].urn
            self._shortfalls[asset].append(Gap(asset, gap.reason))

    def snapshot(self, urn: str) -> Snapshot:
        """The same as if this asset had been read alone."""
        root = self._crawl.root_among(self._assets, urn).urn
        hops = self._hops_from([root])
        assets = [self._assets[name] for name in hops]
        shortfalls = [gap for name in hops for gap in self._shortfalls.get(name, ())]
        unknown_holds = [Gap(root, HOLDS_UNKNOWN)] if self._holds is None else []
        snapshot = make_snapshot(
            root=root,
            at=self._at,
            assets=assets,
            edges=self._edges_among(hops),
            gaps=(*shortfalls, *unknown_holds),
            complete=not shortfalls,
        )
        return replace(
            snapshot,
            governance=self._governance_of(assets),
            holds=tuple(hold for hold in self._holds or () if hold.asset in hops),
            left_out=self._left_out(hops),
        )

    def _edges_among(self, urns: Collection[str]) -> list[Edge]:
        return [Edge(parent, urn) for urn in urns for parent in self._parents[urn] if parent in urns]

    def _governance_of(self, assets: Sequence[Asset]) -> tuple[Governance, ...]:
        urns = sorted(urn for asset in assets for urn in asset.urns)
        return tuple(self._governance[urn] for urn in urns if urn in self._governance)

    def _left_out(self, hops: dict[str, int]) -> tuple[Gap, ...]:
        """Where `Reach` cut the lineage off."""
        gaps = []
        for urn, hop in hops.items():
            if urn in self._written_by_skipped_job:
                gaps.append(Gap(urn, "The job that writes it was not followed."))
            if any(parent not in hops for parent in self._parents[urn]):
                gaps.append(Gap(urn, f"The walk stopped here, at hop {hop}."))
        return tuple(sorted(gaps))

    def _hops_from(self, roots: Iterable[str]) -> dict[str, int]:
        """Each upstream asset within reach, with its distance from the nearest root."""

        def step(state: tuple[str, int]) -> list[tuple[str, int]]:
            urn, hop = state
            return [] if hop == self._reach.max_hops else [(parent, hop + 1) for parent in self._parents[urn]]

        return dict(Walk(((root, 0) for root in roots), step, key=lambda state: state[0]).visited)
