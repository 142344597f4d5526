"""Gathering the entities on one side of an asset, level by level."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from lineage.core.errors import AssetUnknown, CatalogForbidden
from lineage.core.snapshot import Asset, ColumnEdge, Edge, Gap
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import Entity, is_dbt, read_entities
from lineage.gateways.datahub.neighbours import Direction, read_neighbours
from lineage.gateways.datahub.siblings import twins_downstream

Progress = Callable[[str], None]


class Crawl:
    def __init__(
        self, catalog: Catalog, root: str, direction: Direction, progress: Progress, more: Collection[str] = ()
    ) -> None:
        self.catalog = catalog
        self.root = root
        self.direction = direction
        self.edges: set[Edge] = set()
        self.entities: dict[str, Entity] = {}
        self.gaps: list[Gap] = []
        self._seen: set[str] = set()
        self._searched: set[str] = set()
        self._roots = frontier = sorted({root, *more})
        self._seen.update(frontier)
        while frontier:
            while frontier:
                progress(f"Walking {direction.lower()}: {len(self._seen):,} entities")
                frontier = self._next_level(frontier)
            read = self.read_new()
            if direction == "UPSTREAM":
                frontier = [urn for entity in read for urn in self.link(entity.urn, entity.upstreams)]
            frontier += self._unmet_twins()

    def read_new(self) -> list[Entity]:
        entities = read_entities(self.catalog, self._seen - self.entities.keys(), views=self.direction == "DOWNSTREAM")
        self.entities.update(entities)
        return list(entities.values())

    def include(self, urns: Iterable[str]) -> None:
        """Entities to read although no edge leads to them."""
        self._admit(self.root, urns)

    def link(self, urn: str, neighbours: Collection[str], *, direction: Direction | None = None) -> list[str]:
        """Returns those not seen before."""
        new = self._admit(urn, neighbours)
        upwards = (direction or self.direction) == "UPSTREAM"
        self.edges.update(Edge(one, urn) if upwards else Edge(urn, one) for one in neighbours if one in self._seen)
        return new

    def root_among(self, assets: Mapping[str, Asset], urn: str = "") -> Asset:
        root = assets[urn := urn or self.root]
        if root.presence == "restricted":
            raise CatalogForbidden(f"DataHub does not let the token read {urn}. It needs GET_ENTITY_PRIVILEGE.")
        if root.presence != "present":
            raise AssetUnknown(f"DataHub {'has deleted' if root.presence == 'deleted' else 'does not have'} {urn}.")
        return root

    def edges_between(self, assets: Mapping[str, Asset]) -> list[Edge]:
        """Nothing flows into a deleted entity any more."""
        return [
            Edge(assets[edge.upstream].urn, assets[edge.downstream].urn)
            for edge in self.edges
            if assets[edge.downstream].presence != "deleted"
            and (edge.upstream == edge.downstream or assets[edge.upstream].urn != assets[edge.downstream].urn)
        ]

    def column_edges(self, assets: Mapping[str, Asset]) -> list[ColumnEdge]:
        pairs = defaultdict(set)
        for entity in (self.entities[name] for name in assets):
            for source, name, target, column in entity.column_links if entity.presence != "deleted" else ():
                if target not in assets:
                    continue
                upstream = assets[source].urn if source in assets else source
                downstream = assets[target].urn
                if upstream == downstream:
                    # A calculated field. Under one name, it is only the copy between siblings.
                    wanted = self.direction == "DOWNSTREAM" and name != column
                else:
                    # A source outside the walk still shows that the column's origin is known.
                    wanted = self.direction == "DOWNSTREAM" or source in assets
                if wanted:
                    pairs[upstream, downstream].add((name, column))
        return [ColumnEdge(source, target, tuple(sorted(columns))) for (source, target), columns in pairs.items()]

    def shortfalls(self, assets: Mapping[str, Asset]) -> list[Gap]:
        """What makes the walk over these assets incomplete."""
        refused = [
            Gap(name, "The token may not read it.") for name in assets if self.entities[name].presence == "restricted"
        ]
        return [Gap(assets[gap.asset].urn, gap.reason) for gap in (*self.gaps, *refused) if gap.asset in assets]

    def _next_level(self, frontier: list[str]) -> list[str]:
        following = []
        for found in read_neighbours(self.catalog, frontier, self.direction):
            following += self.link(found.urn, found.linked) + self._admit(found.urn, found.siblings)
            if found.shortfall:
                self.gaps.append(Gap(found.urn, found.shortfall))
        return sorted(following)

    def _admit(self, reached_from: str, urns: Iterable[str]) -> list[str]:
        new = sorted(set(urns) - self._seen)
        limit = self.catalog.limits.assets_per_walk
        room = max(limit - len(self._seen), 0)
        if len(new) > room:
            reason = f"The walk stopped here, at the limit of {limit:,} assets (limits.assets_per_walk)."
            self.gaps.append(Gap(reached_from, reason))
        self._seen.update(new[:room])
        return new[:room]

    def _unmet_twins(self) -> list[str]:
        paired = {urn for entity in self.entities.values() if entity.twins for urn in (entity.urn, *entity.twins)}
        if self.direction == "DOWNSTREAM":
            return self._admit(self.root, paired)
        # Where nothing is dbt's, only the asset asked about is worth the extra request.
        suspects = self.entities if any(map(is_dbt, self.entities)) else self._roots
        lonely = {urn for urn in suspects if entity_type(urn) == "dataset"} - paired - self._searched
        self._searched |= lonely
        return self._admit(self.root, [*twins_downstream(self.catalog, lonely), *paired])
