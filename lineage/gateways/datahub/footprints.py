"""From a model to the Snapshot that the gate judges, and who wrote what it finds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.observations import Change, ChangeType, History
from lineage.core.snapshot import Asset, Gap, Snapshot, make_snapshot
from lineage.core.times import DAY
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.definitions import read_predicates
from lineage.gateways.datahub.entities import Entity, read_entities, written
from lineage.gateways.datahub.join_keys import read_join_keys
from lineage.gateways.datahub.reader import Upstreams
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.signals.policy import SignalPolicy

WRITES: dict[str, tuple[ChangeType, str]] = {
    "status": ("status", "It was deleted from DataHub"),
    "deprecation": ("deprecation", "It was marked as deprecated"),
    "ownership": ("ownership", "Its owners were changed"),
    "upstreamLineage": ("lineage", "Its lineage was written"),
    "mlFeatureProperties": ("lineage", "Its sources were written"),
    "mlPrimaryKeyProperties": ("lineage", "Its sources were written"),
    "mlModelProperties": ("lineage", "Its features and training were written"),
    "schemaMetadata": ("schema", "Its source dates the schema"),
}
ONLY_OF = {
    "upstreamLineage": "dataset",
    "schemaMetadata": "dataset",
    "mlFeatureProperties": "mlFeature",
    "mlPrimaryKeyProperties": "mlPrimaryKey",
    "mlModelProperties": "mlModel",
}


def read_footprint(catalog: Catalog, urn: str, *, at: int, baseline: Snapshot | None, policy: SignalPolicy) -> Snapshot:
    """With the baseline's assets too, linked or not: only so can a deleted one be told from one that was let go."""
    since = baseline.at if baseline else at
    # Schemas are read back as far as `history`, and only changes since the baseline matter.
    policy = replace(policy, history=timedelta(milliseconds=max(at - since, 0)))
    snapshot, entities = _read_upstream(catalog, urn, at, policy)
    linked = {name for asset in snapshot.assets for name in asset.urns}
    former = [one for one in baseline.assets if one.urn != baseline.root] if baseline else []
    others = read_entities(catalog, (name for one in former if linked.isdisjoint(one.urns) for name in one.urns))
    refused = [Gap(name, "The token may not read it.") for name, one in others.items() if one.presence == "restricted"]
    assets = sorted({*snapshot.assets, *merge_siblings(others).values()}, key=lambda asset: asset.urn)
    snapshot = replace(
        snapshot,
        assets=tuple(assets),
        histories=tuple(_histories(snapshot, assets, entities | others, since)),
        gaps=tuple(sorted({*snapshot.gaps, *refused})),
        complete=snapshot.complete and not refused,
    )
    graph = Graph(snapshot)
    predicates = read_predicates(catalog, graph, [asset.urn for asset in assets if graph.parents(asset.urn)])
    return replace(snapshot, predicates=tuple(sorted(predicates)))


def _read_upstream(catalog: Catalog, urn: str, at: int, policy: SignalPolicy) -> tuple[Snapshot, dict[str, Entity]]:
    """With each feature's join keys as its parents, and everything above those."""
    read = Upstreams(catalog, [urn], at=at, policy=policy)
    features = [
        asset.urn for asset in read.snapshot(urn).assets if asset.type == "mlFeature" and asset.presence == "present"
    ]
    key_edges, unknown = read_join_keys(catalog, features)
    keys = sorted({edge.upstream for edge in key_edges})
    if keys:
        read = Upstreams(catalog, [urn, *keys], at=at, policy=policy)
    key_assets = [read.assets[key] for key in keys]
    unknown += (Gap(key.urn, "The token may not read it.") for key in key_assets if key.presence == "restricted")
    parts = [read.snapshot(urn), *(read.snapshot(key.urn) for key in key_assets if key.presence == "present")]
    assets = {asset.urn: asset for part in parts for asset in (*part.assets, *key_assets)}
    snapshot = make_snapshot(
        root=parts[0].root,
        at=at,
        assets=assets.values(),
        edges=[
            *(edge for part in parts for edge in part.edges),
            *(edge for edge in key_edges if edge.downstream in assets),
        ],
        column_edges=(edge for part in parts for edge in part.column_edges),
        histories={history.urn: history for part in parts for history in part.histories}.values(),
        gaps=[*unknown, *(gap for part in parts for gap in part.gaps)],
        complete=not unknown and all(part.complete for part in parts),
    )
    return snapshot, dict(read.crawl.entities)


def _histories(
    snapshot: Snapshot, assets: Sequence[Asset], entities: Mapping[str, Entity], since: int
) -> Iterator[History]:
    """Each table's schemas, ending in the current one, its profiles, and what was run on it since the baseline."""
    known = {history.urn: history for history in snapshot.histories}
    for name in sorted(name for asset in assets for name in asset.urns if entity_type(name) == "dataset"):
        if (entity := entities[name]).presence == "present":
            history = known.get(name, History(name))
            current = (replace(entity.schema, version=0),) if entity.schema else ()
            yield History(
                name,
                profiles=history.profiles,
                schemas=history.schemas or current,
                operations=tuple(one for one in history.operations if one.at > since - DAY and one.type != "INSERT"),
            )


def read_writes(catalog: Catalog, assets: Sequence[Asset]) -> list[Change]:
    """Who last wrote each aspect that the gate compares. Some aspects name the person behind the writer."""
    by_type: dict[str, dict[str, str]] = defaultdict(dict)
    for asset in assets:
        by_type[asset.type].update(dict.fromkeys(asset.urns, asset.urn))
    changes = []
    for kind, owners in by_type.items():
        wanted = {name: 0 for name in WRITES if ONLY_OF.get(name, kind) == kind}
        for chunk in chunks(sorted(owners)):
            for urn, aspects in catalog.permitted_aspects(kind, dict.fromkeys(chunk, wanted))[0].items():
                for name in aspects.keys() & wanted.keys():
                    value = aspects[name]["value"]
                    (_, at, _, writer) = written(aspects[name])
                    stamp = value.get("lastModified") or {}
                    named = [(stamp.get("time") or 0, stamp.get("actor") or ""), (at, value.get("actor") or writer)]
                    # Each version of a schema has its own writer, which the snapshot already has.
                    for when, actor in named[: 1 if name == "schemaMetadata" else 2]:
                        if when and (name != "status" or value.get("removed")):
                            changes.append(Change(owners[urn], WRITES[name][0], when, when, actor, WRITES[name][1]))
    return changes
