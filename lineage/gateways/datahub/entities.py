"""What DataHub's primary store says about entities: whether they exist, whose they are, and their columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from sys import intern
from typing import Any

import msgspec

from lineage.core.observations import Column, SchemaVersion
from lineage.core.snapshot import Presence
from lineage.core.urns import column_name, entity_type, platform_of, split_field
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.dbt.versions import is_fusion

COMMON = ("status", "deprecation", "ownership", "domains", "globalTags", "glossaryTerms")
ASPECTS = {
    "dataset": (
        *COMMON,
        *("siblings", "subTypes", "datasetProperties", "schemaMetadata", "upstreamLineage"),
        "editableSchemaMetadata",
    ),
    "dataJob": (*COMMON, "dataJobInputOutput"),
    "chart": (*COMMON, "inputFields"),
    "dashboard": (*COMMON, "inputFields"),
    "mlModel": (*COMMON, "mlModelProperties"),
    "mlModelDeployment": ("status", "ownership", "globalTags", "mlModelDeploymentProperties"),
    "dataProcessInstance": ("status",),
}
# People and hooks write the other aspects at any time, so those say nothing of when ingestion last ran.
INGESTED = ("status", "subTypes", "datasetProperties", "schemaMetadata", "upstreamLineage", "dataJobInputOutput")
LIVE = ("view", "ephemeral")


class Entity(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    urn: str
    presence: Presence
    twins: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    is_view: bool = False
    dbt_id: str = ""
    dbt_file: str = ""
    materialization: str = ""
    dbt_fusion: bool = False
    ingested_at: int | None = None
    # The current schema, numbered as it will be once there is a newer one.
    schema: SchemaVersion | None = None
    # Tags and glossary terms, each with its column; "" is the whole table.
    labels: tuple[tuple[str, str], ...] = ()
    # Upstream entity and column, then downstream entity and column.
    column_links: tuple[tuple[str, str, str, str], ...] = ()
    # As its own aspect declares them. The graph index lags behind that, and leaves out an edge to itself.
    upstreams: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    deployments: tuple[str, ...] = ()
    out_of_service: bool = False
    deprecated: bool = False
    # Of a model version.
    groups: tuple[str, ...] = ()
    created: int = 0
    # Each `type` and `typeUrn` among its owners.
    owner_types: tuple[str, ...] = ()
    # By ingestion, in an aspect that is read anyway.
    described: bool = False


def is_dbt(urn: str) -> bool:
    return platform_of(urn) == "dbt"


def read_entities(catalog: Catalog, urns: Iterable[str], *, views: bool = False) -> dict[str, Entity]:
    """Only with `views` does it tell a materialized view, since that aspect holds all its SQL too."""
    by_type = defaultdict(list)
    for urn in sorted(urns):
        by_type[entity_type(urn)].append(urn)
    batches = [chunk for same_type in by_type.values() for chunk in chunks(same_type)]
    return {entity.urn: entity for batch in catalog.each(partial(_read, catalog, views), batches) for entity in batch}


def _read(catalog: Catalog, views: bool, urns: Sequence[str]) -> list[Entity]:
    kind = entity_type(urns[0])
    # Without the key, an entity that has none of the other aspects would look as if it did not exist.
    wanted = dict.fromkeys((f"{kind}Key", *ASPECTS.get(kind, COMMON)), 0)
    wanted |= {"viewProperties": 0} if views and kind == "dataset" else {}
    found, refused = catalog.permitted_aspects(kind, dict.fromkeys(urns, wanted))
    return [
        _entity(urn, found[urn])
        if urn in found
        else Entity(urn=urn, presence="restricted" if urn in refused else "missing")
        for urn in urns
    ]


def _entity(urn: str, aspects: Json) -> Entity:
    def value(aspect: str, field: str) -> Any:
        return aspects.get(aspect, {}).get("value", {}).get(field) or ()

    properties = dict(value("datasetProperties", "customProperties"))
    copies = [link["dataset"] for link in value("upstreamLineage", "upstreams") if link.get("type") == "COPY"]
    # DataHub's hook declares these siblings in time; a catalog loaded from files has only the edge.
    twins = {*value("siblings", "siblings"), *(other for other in copies if is_dbt(other) != is_dbt(urn))}
    stamps = [(aspects.get(name, {}).get("systemMetadata") or {}).get("lastObserved") for name in INGESTED]
    mappings = [*value("upstreamLineage", "fineGrainedLineages"), *value("dataJobInputOutput", "fineGrainedLineages")]
    outputs = [edge["destinationUrn"] for edge in value("dataJobInputOutput", "outputDatasetEdges")]
    schema = schema_version(aspects["schemaMetadata"]) if "schemaMetadata" in aspects else None
    roles = {owner.get(field) for owner in value("ownership", "owners") for field in ("type", "typeUrn")}
    description = value("datasetProperties", "description") or value("mlModelProperties", "description") or ""
    stored_view = value("viewProperties", "materialized")
    return Entity(
        urn=urn,
        presence="deleted" if value("status", "removed") else "present",
        twins=tuple(sorted(other for other in twins - {urn} if entity_type(other) == "dataset")),
        owners=tuple(sorted({owner["owner"] for owner in value("ownership", "owners")})),
        domains=tuple(sorted(value("domains", "domains"))),
        owner_types=tuple(sorted(map(intern, filter(None, roles)))),
        described=bool(description.strip()),
        columns=schema.columns if schema else (),
        schema=schema,
        labels=tuple(_labels(aspects)),
        dbt_file=properties.get("dbt_file_path", ""),
        materialization=properties.get("materialization") or ("materialized_view" if stored_view else ""),
        is_view=properties.get("materialization") in LIVE or "View" in value("subTypes", "typeNames"),
        dbt_id=properties.get("dbt_unique_id", ""),
        dbt_fusion=is_fusion(properties.get("manifest_version", "")),
        ingested_at=max(filter(None, stamps), default=None),
        column_links=(*_column_links(mappings), *_input_fields(urn, value("inputFields", "fields"))),
        upstreams=tuple(intern(link["dataset"]) for link in value("upstreamLineage", "upstreams")),
        deployments=tuple(value("mlModelProperties", "deployments")),
        out_of_service=value("mlModelDeploymentProperties", "status") in ("OUT_OF_SERVICE", "DELETING", "FAILED"),
        deprecated=bool(value("deprecation", "deprecated")),
        groups=tuple(sorted(value("mlModelProperties", "groups"))),
        created=dict(value("mlModelProperties", "created")).get("time") or value("mlModelProperties", "date") or 0,
        outputs=tuple(sorted({*value("dataJobInputOutput", "outputDatasets"), *outputs})),
    )


def schema_version(aspect: Json) -> SchemaVersion:
    named = {column_name(field["fieldPath"]): field for field in aspect["value"].get("fields", ())}
    columns = tuple(
        Column(intern(name), intern(field.get("nativeDataType", "")), nullable=bool(field.get("nullable")))
        for name, field in sorted(named.items())
    )
    return SchemaVersion(*written(aspect), columns, aspect["value"].get("lastModified", {}).get("time") or 0)


def written(aspect: Json) -> tuple[int, int, int, str]:
    """An aspect's version number, when it was written, when it was last seen, and by whom it was written."""
    system = aspect.get("systemMetadata") or {}
    stamp = aspect.get("auditStamp") or {}
    seen = system.get("lastObserved") or stamp.get("time") or 0
    # Metadata that is loaded from a file keeps the time at which it was collected.
    return int(system.get("version") or 1), min(stamp.get("time") or seen, seen), seen, intern(stamp.get("actor", ""))


def _labels(aspects: Json) -> Iterator[tuple[str, str]]:
    values = {name: aspect.get("value", {}) for name, aspect in aspects.items()}
    edited = values.get("editableSchemaMetadata", {}).get("editableSchemaFieldInfo", ())
    for holder in (values, *values.get("schemaMetadata", {}).get("fields", ()), *edited):
        tags = [one["tag"] for one in holder.get("globalTags", {}).get("tags", ())]
        for label in (*tags, *(one["urn"] for one in holder.get("glossaryTerms", {}).get("terms", ()))):
            yield column_name(holder.get("fieldPath", "")), intern(label)


def _column_links(mappings: Iterable[Json]) -> Iterator[tuple[str, str, str, str]]:
    for mapping in mappings:
        upstreams = list(filter(None, map(split_field, mapping.get("upstreams") or ())))
        for target, column in filter(None, map(split_field, mapping.get("downstreams") or ())):
            yield from ((intern(source), name, intern(target), column) for source, name in upstreams)


def _input_fields(urn: str, fields: Iterable[Json]) -> Iterator[tuple[str, str, str, str]]:
    for field in fields:
        if source := split_field(field.get("schemaFieldUrn", "")):
            yield *source, urn, source[1]
