"""From an asset to the Snapshot of everything downstream of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from lineage.core.observations import History
from lineage.core.snapshot import Gap, Snapshot, make_snapshot
from lineage.core.times import millis
from lineage.core.urns import OFF_THE_GRAPH, entity_type
from lineage.core.walk import Walk
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.crawl import Crawl, Progress
from lineage.gateways.datahub.histories import read_histories, read_usage
from lineage.gateways.datahub.labels import mark_critical, mark_sensitive
from lineage.gateways.datahub.schemas import read_schemas
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.signals.policy import SignalPolicy

MOST_TABLES = 100


def read_downstream(
    catalog: Catalog,
    urn: str,
    *,
    at: int,
    policy: SignalPolicy,
    progress: Progress,
    signals: bool = False,
    also: Collection[str] = (),
) -> Snapshot:
    """Of the signals it reads only usage, unless asked. `also` are entities to read even if nothing leads to them."""
    crawl = Crawl(catalog, urn, "DOWNSTREAM", progress)
    # DataHub counts neither a model's deployments nor a feature's tables as lineage.
    for entity in list(crawl.entities.values()):
        crawl.link(entity.urn, entity.deployments)
    features = sorted(name for name in crawl.entities if entity_type(name) in ("mlFeature", "mlPrimaryKey"))
    for chunk in chunks(features):
        _link_feature_tables(crawl, chunk)
    crawl.include(also)
    crawl.read_new()
    if signals and crawl.gaps:
        _link_unlisted_parents(crawl, progress)
    assets = mark_critical(catalog, merge_siblings(crawl.entities), crawl.entities, policy.critical)
    if signals:
        assets = mark_sensitive(catalog, assets, crawl.entities, policy.sensitive)
    root = crawl.root_among(assets)
    edges = crawl.edges_between(assets)
    children = defaultdict(list)
    for edge in edges:
        children[edge.upstream].append(edge.downstream)
    reached = set(
        Walk([root.urn, *(assets[name].urn for name in also if name in assets)], children.__getitem__).visited
    )
    kept = {name: asset for name, asset in assets.items() if asset.urn in reached}

    progress(f"Reading the {'signals' if signals else 'usage'} of {len(reached):,} assets")
    live = {name: asset for name, asset in kept.items() if crawl.entities[name].presence == "present"}
    unread: list[Gap] = []
    if signals:
        histories, unread = read_histories(catalog, live, at)
    else:
        usage = read_usage(catalog, [name for name in live if entity_type(name) == "dataset"])
        histories = {name: History(name, usage=days) for name, days in usage.items()}
    # A column that was dropped can still be asked about.
    schemas, _ = read_schemas(catalog, [crawl.entities[name] for name in root.urns], since=at - millis(policy.history))
    for name, versions in schemas.items():
        histories[name] = replace(histories.get(name, History(name)), schemas=versions)
    shortfalls = crawl.shortfalls(kept)
    return make_snapshot(
        root=root.urn,
        at=at,
        assets=(kept[name] for name in reached),
        edges=(edge for edge in edges if edge.upstream in reached),
        column_edges=crawl.column_edges(kept),
        histories=(
            replace(history, ingested_at=crawl.entities[name].ingested_at)
            for name, history in histories.items()
            if history != History(name)
        ),
        gaps=(*shortfalls, *(Gap(kept[gap.asset].urn, gap.reason) for gap in unread)),
        complete=not shortfalls,
    )


def _link_unlisted_parents(crawl: Crawl, progress: Progress) -> None:
    """A reader that the walk missed may feed one that it found, whose proof must then wait for it."""
    known = [urn for urn in crawl.entities if entity_type(urn) not in OFF_THE_GRAPH]
    children = defaultdict(list)
    for edge in Crawl(crawl.catalog, crawl.root, "UPSTREAM", progress, more=known).edges:
        children[edge.upstream].append(edge.downstream)
    for urn in Walk(known, children.__getitem__).visited:
        crawl.link(urn, children[urn])
    crawl.read_new()


def _link_feature_tables(crawl: Crawl, features: Sequence[str]) -> None:
    entities, failed = crawl.catalog.entities(queries.FEATURE_TABLES, features, count=MOST_TABLES)
    crawl.gaps += (Gap(urn, f"DataHub could not list its feature tables: {why}") for urn, why in failed.items())
    for entity in entities:
        page = entity.get("relationships") or {"total": 0, "relationships": []}
        related = [one["entity"]["urn"] for one in page["relationships"] if one.get("entity")]
        crawl.link(entity["urn"], [urn for urn in related if entity_type(urn) == "mlFeatureTable"])
        if (page["total"] or 0) > MOST_TABLES:
            crawl.gaps.append(Gap(entity["urn"], f"Only {MOST_TABLES} of its feature tables could be read."))
