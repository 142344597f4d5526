"""From an asset to the Snapshot of everything upstream of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from lineage.core.errors import AssetUnknown, CatalogForbidden
from lineage.core.observations import History
from lineage.core.snapshot import Asset, ColumnEdge, Edge, Gap, Snapshot, make_snapshot
from lineage.core.times import millis
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import Entity, is_dbt, read_entities
from lineage.gateways.datahub.histories import read_histories
from lineage.gateways.datahub.neighbours import read_neighbours
from lineage.gateways.datahub.schemas import read_schemas
from lineage.gateways.datahub.sensitivity import mark_sensitive
from lineage.gateways.datahub.siblings import merge_siblings, twins_downstream
from lineage.signals.policy import SignalPolicy

Progress = Callable[[str], None]
DEFAULTS = SignalPolicy()


def read_upstream(
    catalog: Catalog, urn: str, *, at: int, policy: SignalPolicy = DEFAULTS, progress: Progress = lambda step: None
) -> Snapshot:
    """Edges level by level, then aspects and signals in chunks."""
    reader = _Reader(catalog, progress)
    reader.walk(urn)
    assets = mark_sensitive(catalog, merge_siblings(reader.entities), reader.entities, policy.sensitive)
    root = assets[urn]
    if root.presence == "restricted":
        raise CatalogForbidden(f"DataHub does not let the token read {urn}. It needs GET_ENTITY_PRIVILEGE.")
    if root.presence != "present":
        raise AssetUnknown(f"DataHub {'has deleted' if root.presence == 'deleted' else 'does not have'} {urn}.")
    edges = reader.edges_between(assets)
    parents = defaultdict(list)
    for edge in edges:
        parents[edge.downstream].append(edge.upstream)
    # A job's failure is reported on what it should have written, so that belongs to a job's snapshot.
    outputs = [Edge(root.urn, assets[output].urn) for output in reader.entities[urn].outputs if output in assets]
    reached = {*Walk([root.urn], parents.__getitem__).visited, *(edge.downstream for edge in outputs)}
    kept = {name: asset for name, asset in assets.items() if asset.urn in reached}

    progress(f"Reading the signals of {len(reached):,} assets")
    undeleted = [name for name in kept if reader.entities[name].presence != "deleted"]
    live = {name: kept[name] for name in undeleted if kept[name].presence == "present"}
    histories, unread = read_histories(catalog, live, at)
    schemas, forgotten = read_schemas(
        catalog, [reader.entities[name] for name in live], since=at - millis(policy.history)
    )
    histories = {name: replace(history, schemas=schemas.get(name, ())) for name, history in histories.items()}
    gaps = [Gap(kept[gap.asset].urn, gap.reason) for gap in (*reader.gaps, *unread) if gap.asset in kept]
    return make_snapshot(
        root=root.urn,
        at=at,
        assets=(kept[name] for name in reached),
        edges=(edge for edge in (*edges, *outputs) if edge.upstream in reached and edge.downstream in reached),
        column_edges=_column_edges((reader.entities[name] for name in undeleted), kept),
        histories=(
            replace(history, ingested_at=reader.entities[name].ingested_at)
            for name, history in histories.items()
            if history != History(name)
        ),
        gaps=(*gaps, *(Gap(kept[gap.asset].urn, gap.reason) for gap in forgotten)),
        complete=not gaps and all(reader.entities[name].presence != "restricted" for name in kept),
    )


class _Reader:
    def __init__(self, catalog: Catalog, progress: Progress) -> None:
        self.catalog, self.progress = catalog, progress
        self.seen: set[str] = set()
        self.edges: set[Edge] = set()
        self.entities: dict[str, Entity] = {}
        self.gaps: list[Gap] = []
        self._searched: set[str] = set()

    def walk(self, root: str) -> None:
        frontier = self._admit(root, [root])
        while frontier:
            while frontier:
                self.progress(f"Walking upstream: {len(self.seen):,} entities")
                frontier = self._next_level(frontier)
            entities = read_entities(self.catalog, self.seen - self.entities.keys())
            self.entities.update(entities)
            frontier = [urn for entity in entities.values() for urn in self._link(entity.urn, entity.upstreams)]
            frontier += self._unmet_twins(root)
        if entity_type(root) == "dataJob":
            self.entities.update(read_entities(self.catalog, set(self.entities[root].outputs) - self.seen))

    def _next_level(self, frontier: list[str]) -> list[str]:
        following = []
        for found in read_neighbours(self.catalog, frontier, "UPSTREAM"):
            following += self._link(found.urn, found.linked) + self._admit(found.urn, found.siblings)
            if found.shortfall:
                self.gaps.append(Gap(found.urn, found.shortfall))
        return sorted(following)

    def _link(self, urn: str, parents: Collection[str]) -> list[str]:
        """Returns those not seen before."""
        new = self._admit(urn, parents)
        self.edges.update(Edge(parent, urn) for parent in parents if parent in self.seen)
        return new

    def _admit(self, reached_from: str, urns: Iterable[str]) -> list[str]:
        new, limit = sorted(set(urns) - self.seen), self.catalog.limits.assets_per_walk
        room = limit - len(self.seen)
        if len(new) > room:
            reason = f"The walk stopped here, at the limit of {limit:,} assets (limits.assets_per_walk)."
            self.gaps.append(Gap(reached_from, reason))
        self.seen.update(new[:room])
        return new[:room]

    def _unmet_twins(self, root: str) -> list[str]:
        paired = {urn for entity in self.entities.values() if entity.twins for urn in (entity.urn, *entity.twins)}
        # Where nothing is dbt's, only the asset asked about is worth the extra request.
        suspects = self.entities if any(map(is_dbt, self.entities)) else [root]
        lonely = {urn for urn in suspects if entity_type(urn) == "dataset"} - paired - self._searched
        self._searched |= lonely
        found = twins_downstream(self.catalog, lonely)
        return self._admit(root, [*found, *paired])

    def edges_between(self, assets: dict[str, Asset]) -> list[Edge]:
        """What a deleted entity was once made from no longer reaches anything."""
        return [
            Edge(assets[edge.upstream].urn, assets[edge.downstream].urn)
            for edge in self.edges
            if assets[edge.downstream].presence != "deleted"
            and (edge.upstream == edge.downstream or assets[edge.upstream].urn != assets[edge.downstream].urn)
        ]


def _column_edges(entities: Iterable[Entity], assets: dict[str, Asset]) -> Iterable[ColumnEdge]:
    pairs = defaultdict(set)
    for entity in entities:
        for source, name, target, column in entity.column_links:
            if source in assets and target in assets and assets[source].urn != assets[target].urn:
                pairs[assets[source].urn, assets[target].urn].add((name, column))
    return (ColumnEdge(source, target, tuple(sorted(columns))) for (source, target), columns in pairs.items())
