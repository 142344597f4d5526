"""From an asset to the Snapshot of everything upstream of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lineage.core.observations import History
from lineage.core.snapshot import ColumnEdge, Edge, Gap, Snapshot, make_snapshot
from lineage.core.times import millis
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.crawl import Crawl, Progress
from lineage.gateways.datahub.histories import read_histories
from lineage.gateways.datahub.labels import mark_sensitive
from lineage.gateways.datahub.schemas import read_schemas
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.signals.policy import SignalPolicy

DEFAULTS = SignalPolicy()


def read_upstream(
    catalog: Catalog, urn: str, *, at: int, policy: SignalPolicy = DEFAULTS, progress: Progress = lambda step: None
) -> Snapshot:
    return Upstreams(catalog, [urn], at=at, policy=policy, progress=progress, related=True).snapshot(urn)


class Upstreams:
    """One reading for many assets: edges level by level, then aspects and signals in chunks.

    With `related`, a failing `relationships` test brings in its other table and that table's ancestors, even where no
    lineage leads to it.
    """

    def __init__(
        self,
        catalog: Catalog,
        urns: Sequence[str],
        *,
        at: int,
        policy: SignalPolicy = DEFAULTS,
        progress: Progress = lambda step: None,
        related: bool = False,
    ) -> None:
        self.at = at
        self._follows_tests = related
        self._read(catalog, urns, policy, progress)
        tested = {table for urn in urns for table in self._related(self.assets[urn].urn)}
        if any(table not in self.assets or self.assets[table].urn not in self._observed for table in tested):
            self._read(catalog, [*urns, *sorted(tested)], policy, progress)

    def _read(self, catalog: Catalog, urns: Sequence[str], policy: SignalPolicy, progress: Progress) -> None:
        at = self.at
        self.crawl = crawl = Crawl(catalog, urns[0], "UPSTREAM", progress, more=urns[1:])
        # A job's failure is reported on what it should have written, so that belongs to a job's snapshot.
        for urn in urns:
            crawl.link(urn, crawl.entities[urn].outputs, direction="DOWNSTREAM")
        crawl.read_new()
        self.assets = mark_sensitive(catalog, merge_siblings(crawl.entities), crawl.entities, policy.sensitive)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._children: dict[str, list[str]] = defaultdict(list)
        for edge in crawl.edges_between(self.assets):
            self._parents[edge.downstream].append(edge.upstream)
            self._children[edge.upstream].append(edge.downstream)
        reached = self._reached([self.assets[urn].urn for urn in urns if self.assets[urn].presence == "present"])
        self._observed = reached
        kept = {name: asset for name, asset in self.assets.items() if asset.urn in reached}

        progress(f"Reading the signals of {len(reached):,} assets")
        live = {
            name: asset
            for name, asset in kept.items()
            if asset.presence == "present" and crawl.entities[name].presence != "deleted"
        }
        histories, unread = read_histories(catalog, live, at)
        schemas, forgotten = read_schemas(
            catalog, [crawl.entities[name] for name in live], since=at - millis(policy.history)
        )
        self._histories = {
            name: replace(full, ingested_at=crawl.entities[name].ingested_at)
            for name, history in histories.items()
            if (full := replace(history, schemas=schemas.get(name, ()))) != History(name)
        }
        self._shortfalls = [*crawl.shortfalls(kept), *(Gap(kept[gap.asset].urn, gap.reason) for gap in unread)]
        self._forgotten = [Gap(kept[gap.asset].urn, gap.reason) for gap in forgotten]
        self._columns: dict[str, list[ColumnEdge]] = defaultdict(list)
        for mapping in crawl.column_edges(kept):
            self._columns[mapping.downstream].append(mapping)

    def snapshot(self, urn: str) -> Snapshot:
        """The same as if this asset had been read alone."""
        root = self.crawl.root_among(self.assets, urn)
        related = [self.assets[table].urn for table in self._related(root.urn) if table in self.assets]
        reached = self._reached([root.urn, *(table for table in related if table in self._observed)])
        assets = [self.assets[name] for name in reached]
        shortfalls = [gap for gap in self._shortfalls if gap.asset in reached]
        return make_snapshot(
            root=root.urn,
            at=self.at,
            assets=assets,
            edges=(Edge(parent, name) for name in reached for parent in self._parents[name] if parent in reached),
            column_edges=(one for name in reached for one in self._columns[name] if one.upstream in reached),
            histories=(self._histories[name] for asset in assets for name in asset.urns if name in self._histories),
            gaps=(*shortfalls, *(gap for gap in self._forgotten if gap.asset in reached)),
            complete=not shortfalls,
        )

    def _related(self, root: str) -> Iterator[str]:
        """The tables that failing tests refer to; and those whose failing tests refer to the root itself."""
        for urn in self._reached([root]) if self._follows_tests else ():
            histories = (self._histories[name] for name in self.assets[urn].urns if name in self._histories)
            for assertion in (one for history in histories for one in history.assertions):
                rule = assertion.rule
                if rule is None or rule.type != "relationships" or assertion.runs[-1].outcome != "failure":
                    continue
                if rule.child in self.assets[urn].urns:
                    yield rule.parent
                elif urn == root:
                    yield rule.child

    def _reached(self, roots: Sequence[str]) -> set[str]:
        outputs = (one for root in roots if self.assets[root].type == "dataJob" for one in self._children[root])
        return {*Walk(roots, self._parents.__getitem__).visited, *outputs}
