"""From an asset to the Snapshot of everything downstream of it."""

from collections import defaultdict
from collections.abc import Sequence

from lineage.core.observations import History
from lineage.core.snapshot import Gap, Snapshot, make_snapshot
from lineage.core.times import millis
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.crawl import Crawl, Progress
from lineage.gateways.datahub.histories import read_usage
from lineage.gateways.datahub.labels import mark_critical
from lineage.gateways.datahub.schemas import read_schemas
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.signals.policy import SignalPolicy

MOST_TABLES = 100


def read_downstream(catalog: Catalog, urn: str, *, at: int, policy: SignalPolicy, progress: Progress) -> Snapshot:
    crawl = Crawl(catalog, urn, "DOWNSTREAM", progress)
    # DataHub counts neither a model's deployments nor a feature's tables as lineage.
    for entity in list(crawl.entities.values()):
        crawl.link(entity.urn, entity.deployments)
    features = sorted(name for name in crawl.entities if entity_type(name) in ("mlFeature", "mlPrimaryKey"))
    for chunk in chunks(features):
        _link_feature_tables(crawl, chunk)
    crawl.read_new()
    assets = mark_critical(catalog, merge_siblings(crawl.entities), crawl.entities, policy.critical)
    root, edges, children = crawl.root_among(assets), crawl.edges_between(assets), defaultdict(list)
    for edge in edges:
        children[edge.upstream].append(edge.downstream)
    reached = set(Walk([root.urn], children.__getitem__).visited)
    kept = {name: asset for name, asset in assets.items() if asset.urn in reached}

    progress(f"Reading the usage of {len(reached):,} assets")
    usage = read_usage(
        catalog,
        [name for name in kept if entity_type(name) == "dataset" and crawl.entities[name].presence == "present"],
    )
    # A column that was dropped can still be asked about.
    schemas, _ = read_schemas(catalog, [crawl.entities[name] for name in root.urns], since=at - millis(policy.history))
    shortfalls = crawl.shortfalls(kept)
    return make_snapshot(
        root=root.urn,
        at=at,
        assets=(kept[name] for name in reached),
        edges=(edge for edge in edges if edge.upstream in reached),
        column_edges=crawl.column_edges(kept),
        histories=(History(name, usage=usage.get(name, ()), schemas=schemas.get(name, ())) for name in usage | schemas),
        gaps=shortfalls,
        complete=not shortfalls,
    )


def _link_feature_tables(crawl: Crawl, features: Sequence[str]) -> None:
    entities, failed = crawl.catalog.entities(queries.FEATURE_TABLES, features, count=MOST_TABLES)
    crawl.gaps += (Gap(urn, f"DataHub could not list its feature tables: {why}") for urn, why in failed.items())
    for entity in entities:
        page = entity.get("relationships") or {"total": 0, "relationships": []}
        related = [one["entity"]["urn"] for one in page["relationships"] if one.get("entity")]
        crawl.link(entity["urn"], [urn for urn in related if entity_type(urn) == "mlFeatureTable"])
        if (page["total"] or 0) > MOST_TABLES:
            crawl.gaps.append(Gap(entity["urn"], f"Only {MOST_TABLES} of its feature tables could be read."))
