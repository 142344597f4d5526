"""Earlier versions of schemas. DataHub gives one version of an aspect for each entity in a request."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from lineage.core.observations import SchemaVersion
from lineage.core.snapshot import Gap
from lineage.core.times import MINUTE, spoken
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.entities import Entity, schema_version

# With the current one.
RETAINED = 20
# dbt writes a version at every ingestion. Past this many, the oldest is compared first, to see if any is worth reading.
FEW = 4


def read_versions(
    catalog: Catalog, aspect: str, numbers: Mapping[str, int], *, kind: str = "dataset"
) -> dict[str, Json]:
    """One version of an aspect for each URN. Those that DataHub no longer keeps are left out."""

    def read(urns: Sequence[str]) -> dict[str, Json]:
        return catalog.permitted_aspects(kind, {urn: {aspect: numbers[urn]} for urn in urns})[0]

    return {
        urn: aspects[aspect] for batch in catalog.each(read, chunks(sorted(numbers))) for urn, aspects in batch.items()
    }


def read_schemas(
    catalog: Catalog, entities: Sequence[Entity], *, since: int
) -> tuple[dict[str, tuple[SchemaVersion, ...]], list[Gap]]:
    """For the entities whose columns have changed since then: each set of columns they have had, oldest first."""
    current = {
        one.urn: one.schema for one in entities if one.schema and one.schema.version > 1 and one.schema.at >= since
    }
    floors = {urn: max(1, schema.version - RETAINED + 1) for urn, schema in current.items()}
    oldest = _read(catalog, {urn: floors[urn] for urn, schema in current.items() if schema.version > FEW})
    gaps = [
        Gap(urn, f"DataHub keeps {RETAINED} versions of its schema, so changes before {spoken(schema.at)} are unknown.")
        for urn, schema in oldest.items()
        if floors[urn] > 1 and schema.at > since
    ]
    found = {
        urn: [schema] for urn, schema in current.items() if urn not in oldest or oldest[urn].columns != schema.columns
    }
    asking = list(found)
    while asking:
        older = _read(catalog, {urn: found[urn][-1].version - 1 for urn in asking})
        for urn, schema in older.items():
            found[urn].append(schema)
        asking = [urn for urn, schema in older.items() if schema.version > floors[urn] and schema.at >= since]
    changed = {
        urn: _distinct(_dated([replace(versions[0], version=0), *versions[1:]][::-1]))
        for urn, versions in found.items()
    }
    return {urn: versions for urn, versions in changed.items() if len(versions) > 1}, gaps


def _read(catalog: Catalog, numbers: Mapping[str, int]) -> dict[str, SchemaVersion]:
    found = read_versions(catalog, "schemaMetadata", numbers)
    return {urn: replace(schema_version(aspect), version=numbers[urn]) for urn, aspect in found.items()}


def _dated(versions: list[SchemaVersion]) -> list[SchemaVersion]:
    """Versions that were loaded together, as in a backfill, were not current until they were loaded."""
    if len(versions) < 2 or versions[-1].at - versions[0].at > MINUTE:
        return versions
    if all(0 < before.modified < after.modified <= after.at for before, after in pairwise(versions)):
        return [replace(one, at=one.modified, seen_until=one.modified) for one in versions]
    return [replace(one, seen_until=0) for one in versions]


def _distinct(versions: Sequence[SchemaVersion]) -> tuple[SchemaVersion, ...]:
    kept: list[SchemaVersion] = []
    for version in versions:
        if kept and kept[-1].columns == version.columns:
            kept[-1] = replace(kept[-1], version=version.version, seen_until=version.seen_until)
        else:
            kept.append(version)
    return tuple(kept)
