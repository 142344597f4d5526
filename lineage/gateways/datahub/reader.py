"""From an asset to the Snapshot of everything upstream of it."""

from collections import defaultdict

from msgspec.structs import replace

from lineage.core.observations import History
from lineage.core.snapshot import Gap, Snapshot, make_snapshot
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
    """Edges level by level, then aspects and signals in chunks."""
    crawl = Crawl(catalog, urn, "UPSTREAM", progress)
    # A job's failure is reported on what it should have written, so that belongs to a job's snapshot.
    crawl.link(urn, crawl.entities[urn].outputs, direction="DOWNSTREAM")
    crawl.read_new()
    assets = mark_sensitive(catalog, merge_siblings(crawl.entities), crawl.entities, policy.sensitive)
    root, edges, parents = crawl.root_among(assets), crawl.edges_between(assets), defaultdict(list)
    for edge in edges:
        parents[edge.downstream].append(edge.upstream)
    outputs = [edge.downstream for edge in edges if edge.upstream == root.urn and root.type == "dataJob"]
    reached = {*Walk([root.urn], parents.__getitem__).visited, *outputs}
    kept = {name: asset for name, asset in assets.items() if asset.urn in reached}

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
    histories = {name: replace(history, schemas=schemas.get(name, ())) for name, history in histories.items()}
    shortfalls = crawl.shortfalls(kept)
    return make_snapshot(
        root=root.urn,
        at=at,
        assets=(kept[name] for name in reached),
        edges=(edge for edge in edges if edge.upstream in reached and edge.downstream in reached),
        column_edges=crawl.column_edges(kept),
        histories=(
            replace(history, ingested_at=crawl.entities[name].ingested_at)
            for name, history in histories.items()
            if history != History(name)
        ),
        gaps=(*shortfalls, *(Gap(kept[gap.asset].urn, gap.reason) for gap in (*unread, *forgotten))),
        complete=not shortfalls and not unread,
    )
