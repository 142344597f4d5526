"""Earlier versions of schemas. DataHub gives one version of an aspect for each entity in a request."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from lineage.core.observations import SchemaVersion
from lineage.core.snapshot import Gap
from lineage.core.times import MINUTE, format_time
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.graph.entities import Entity, schema_version

# How many versions of an aspect DataHub keeps, including the current one.
RETAINED_VERSIONS = 20
# dbt writes a version at every ingestion. With more than this many, the oldest is compared with the current one first,
# and the rest are read only if those two differ.
FEW_VERSIONS = 4


def read_versions(
    catalog: Catalog, aspect: str, numbers: Mapping[str, int], *, kind: str = "dataset"
) -> dict[str, Json]:
    """One version of an aspect for each URN. Those that DataHub no longer keeps are left out."""

    def read(urns: Sequence[str]) -> dict[str, Json]:
        return catalog.permitted_aspects(kind, {urn: {aspect: numbers[urn]} for urn in urns})[0]

    return {
        urn: aspects[aspect]
        for batch in catalog.map_concurrently(read, chunks(sorted(numbers)))
        for urn, aspects in batch.items()
    }


def read_schemas(
    catalog: Catalog, entities: Sequence[Entity], *, since: int
) -> tuple[dict[str, tuple[SchemaVersion, ...]], list[Gap]]:
    """For the entities whose columns have changed since then: each set of columns they have had, oldest first."""
    current = _rewritten_since(entities, since)
    oldest_numbers = {urn: _oldest_retained(schema) for urn, schema in current.items() if schema.version > FEW_VERSIONS}
    oldest = _read_schema_versions(catalog, oldest_numbers)
    maybe_changed = {
        urn: schema for urn, schema in current.items() if urn not in oldest or oldest[urn].columns != schema.columns
    }
    changed = {}
    for urn, (latest, *older) in _read_back(catalog, maybe_changed, since).items():
        versions = _merge_unchanged(_redate_backfilled([*reversed(older), replace(latest, version=0)]))
        if len(versions) > 1:
            changed[urn] = versions
    return changed, _gaps_before(oldest, since)


def _rewritten_since(entities: Sequence[Entity], since: int) -> dict[str, SchemaVersion]:
    return {
        entity.urn: entity.schema
        for entity in entities
        if entity.schema and entity.schema.version > 1 and entity.schema.at >= since
    }


def _oldest_retained(current: SchemaVersion) -> int:
    return max(1, current.version - RETAINED_VERSIONS + 1)


def _gaps_before(oldest: Mapping[str, SchemaVersion], since: int) -> list[Gap]:
    gaps = []
    for urn, schema in oldest.items():
        if schema.version > 1 and schema.at > since:
            limit = f"DataHub keeps {RETAINED_VERSIONS} versions of its schema"
            gaps.append(Gap(urn, f"{limit}, so changes before {format_time(schema.at)} are unknown."))
    return gaps


def _read_back(catalog: Catalog, current: Mapping[str, SchemaVersion], since: int) -> dict[str, list[SchemaVersion]]:
    """Each entity's versions, newest first, back to the one that was current at `since`."""
    versions = {urn: [schema] for urn, schema in current.items()}
    pending = list(versions)
    while pending:
        older = _read_schema_versions(catalog, {urn: versions[urn][-1].version - 1 for urn in pending})
        pending = []
        for urn, schema in older.items():
            versions[urn].append(schema)
            if schema.version > _oldest_retained(current[urn]) and schema.at >= since:
                pending.append(urn)
    return versions


def _read_schema_versions(catalog: Catalog, numbers: Mapping[str, int]) -> dict[str, SchemaVersion]:
    aspects = read_versions(catalog, "schemaMetadata", numbers)
    return {urn: replace(schema_version(aspect), version=numbers[urn]) for urn, aspect in aspects.items()}


def _redate_backfilled(versions: list[SchemaVersion]) -> list[SchemaVersion]:
    """Versions that were loaded together, as in a backfill, all carry the time of that load.

    They get their source's own times if those are plausible. Otherwise it is unknown how long each was current.
    """
    if len(versions) < 2 or versions[-1].at - versions[0].at > MINUTE:
        return versions
    if all(0 < before.modified < after.modified <= after.at for before, after in pairwise(versions)):
        return [replace(version, at=version.modified, seen_until=version.modified) for version in versions]
    return [replace(version, seen_until=0) for version in versions]


def _merge_unchanged(versions: Sequence[SchemaVersion]) -> tuple[SchemaVersion, ...]:
    kept: list[SchemaVersion] = []
    for version in versions:
        if kept and kept[-1].columns == version.columns:
            kept[-1] = replace(kept[-1], version=version.version, seen_until=version.seen_until)
        else:
            kept.append(version)
    return tuple(kept)
