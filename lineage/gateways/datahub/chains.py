"""One reading of everything upstream of many assets, for their trust grades."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from lineage.core.snapshot import Edge, Gap, Snapshot, make_snapshot
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.crawl import Crawl, Progress
from lineage.gateways.datahub.governance import read_governance
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.gateways.diagnosis.memory import Memory

NO_HOLDS = "Only the server knows of holds, so none was counted."


class Reach(msgspec.Struct, frozen=True, kw_only=True):
    max_hops: int | None = None
    jobs: bool = True
    # Whether a dbt node and its table are one asset.
    siblings: bool = True


class BoundedCrawl(Crawl):
    """Reads little beyond `max_hops`. Siblings are known only afterwards, so it allows each hop two levels."""

    def __init__(self, catalog: Catalog, urns: Sequence[str], reach: Reach, progress: Progress) -> None:
        self._levels = dict.fromkeys(urns, 0)
        self._deepest = reach.max_hops and (2 * reach.max_hops + 3 if reach.siblings else reach.max_hops + 1)
        super().__init__(catalog, urns[0], "UPSTREAM", progress, more=urns[1:])

    def _admit(self, reached_from: str, urns: Iterable[str]) -> list[str]:
        level = self._levels[reached_from] + 1
        if self._deepest and level > self._deepest:
            if set(urns) - self._seen:
                self.gaps.append(Gap(reached_from, "The walk stopped here."))
            return []
        new = super()._admit(reached_from, urns)
        self._levels.update(dict.fromkeys(new, level))
        return new


class Chains:
    def __init__(self, crawl: Crawl, reach: Reach) -> None:
        self._crawl = crawl
        self._reach = reach
        entities = crawl.entities
        if not reach.siblings:
            entities = {urn: replace(entity, twins=()) for urn, entity in entities.items()}
        # A grade does not look at columns, and they would be most of a snapshot.
        self._assets = {urn: replace(asset, columns=()) for urn, asset in merge_siblings(entities).items()}
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._after_job: set[str] = set()
        for edge in sorted(set(crawl.edges_between(self._assets))):
            if reach.jobs or entity_type(edge.upstream) != "dataJob":
                self._parents[edge.downstream].append(edge.upstream)
            else:
                self._after_job.add(edge.downstream)
        self._shortfalls: dict[str, list[Gap]] = defaultdict(list)
        for gap in crawl.shortfalls(self._assets):
            self._shortfalls[gap.asset].append(gap)

    def inspect(self, urns: Sequence[str], sensitive: Collection[str], memory: Memory, at: int) -> None:
        """Reads the rest of what the snapshots of these assets need."""
        assets = [self._assets[urn] for urn in sorted(self._hops(self._assets[urn].urn for urn in urns))]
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
        hops = self._hops([root])
        assets = [self._assets[name] for name in hops]
        shortfalls = [gap for name in hops for gap in self._shortfalls.get(name, ())]
        left_out = [Gap(name, "The job that writes it was not followed.") for name in self._after_job & hops.keys()]
        left_out += (
            Gap(name, f"The walk stopped here, at hop {hop}.")
            for name, hop in hops.items()
            if any(parent not in hops for parent in self._parents[name])
        )
        known = self._governance
        return replace(
            make_snapshot(
                root=root,
                at=self._at,
                assets=assets,
                edges=(Edge(parent, name) for name in hops for parent in self._parents[name] if parent in hops),
                gaps=(*shortfalls, *([Gap(root, NO_HOLDS)] if self._holds is None else [])),
                complete=not shortfalls,
            ),
            governance=tuple(known[name] for name in sorted(n for one in assets for n in one.urns if n in known)),
            holds=tuple(hold for hold in self._holds or () if hold.asset in hops),
            left_out=tuple(sorted(left_out)),
        )

    def _hops(self, roots: Iterable[str]) -> dict[str, int]:
        def step(state: tuple[str, int]) -> list[tuple[str, int]]:
            urn, hop = state
            return [] if hop == self._reach.max_hops else [(parent, hop + 1) for parent in self._parents[urn]]

        return dict(Walk(((root, 0) for root in roots), step, key=lambda state: state[0]).visited)
