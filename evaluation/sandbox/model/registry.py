"""The entities and aspects of DataHub 1.6, and what their annotations say about edges and search fields."""

from functools import cache, cached_property
from typing import Any

import msgspec
from datahub.metadata.schema_classes import ASPECT_NAME_MAP, KEY_ASPECTS

from evaluation.sandbox.errors import BadArgument
from evaluation.sandbox.model import release, schemas
from evaluation.sandbox.model.values import FieldPath, field_path

TEXT_TYPES = frozenset(("TEXT", "TEXT_PARTIAL", "WORD_GRAM", "URN", "URN_PARTIAL"))
DEFAULT_FIELD_TYPES = {"int": "COUNT", "map": "KEYWORD", "float": "DOUBLE", "double": "DOUBLE"}
EDGE_DETAILS = ("via", "createdOn", "createdActor", "updatedOn", "updatedActor", "properties")


class Relationship(msgspec.Struct, frozen=True):
    path: FieldPath
    name: str
    targets: frozenset[str]
    is_lineage: bool
    is_upstream: bool
    details: dict[str, FieldPath]


class Searchable(msgspec.Struct, frozen=True):
    aspect: str
    path: FieldPath
    name: str
    kind: str
    in_queries: bool = False
    boost: float = 1.0
    facet: str | None = None
    # "has" and "count" are the flag and the number that DataHub derives from a field.
    derived: str | None = None


class AspectSpec:
    def __init__(self, record_class: Any) -> None:
        self.name: str = record_class.ASPECT_NAME
        self.is_timeseries: bool = record_class.ASPECT_TYPE == "timeseries"
        self.record_class = record_class
        self.schema = record_class.RECORD_SCHEMA

    @cached_property
    def unions(self) -> list[FieldPath]:
        return [path for path, schema, _ in schemas.walk(self.schema) if schemas.members(schema) is not None]

    @cached_property
    def urn_fields(self) -> list[tuple[FieldPath, str, frozenset[str] | None]]:
        """Each field that holds a URN, with its Java class and the entity types that a relationship allows there."""
        classes = {relationship.path: "Urn" for relationship in self.relationships}
        for path, schema, props in schemas.walk(self.schema):
            if "Urn" in props and schema.type in ("string", "array"):
                classes[(*path, "*") if schema.type == "array" else path] = props["Urn"]
        targets = {relationship.path: relationship.targets for relationship in self.relationships}
        return [(path, urn_class, targets.get(path)) for path, urn_class in classes.items()]

    @cached_property
    def urn_rules(self) -> dict[FieldPath, dict[str, Any]]:
        return schemas.annotations(self.schema, "UrnValidation")

    @cached_property
    def relationships(self) -> list[Relationship]:
        return [
            Relationship(
                path=path,
                name=annotation["name"],
                targets=frozenset(annotation["entityTypes"])
                - release.NEWER_ENTITIES
                - release.NEWER_TARGETS.get(annotation["name"], set()),
                is_lineage=annotation.get("isLineage", False),
                is_upstream=annotation.get("isUpstream", True),
                details={detail: field_path(annotation[detail]) for detail in EDGE_DETAILS if detail in annotation},
            )
            for path, annotation in schemas.annotations(self.schema, "Relationship").items()
        ]

    @cached_property
    def has_lineage(self) -> bool:
        return any(relationship.is_lineage for relationship in self.relationships)

    @cached_property
    def searchables(self) -> list[Searchable]:
        types = {path: schema.type for path, schema, _ in schemas.walk(self.schema)}
        searchables = []
        for path, annotation in schemas.annotations(self.schema, "Searchable").items():
            searchables += self._search_fields(path, annotation, types.get(path, "map"))
        return searchables

    def _search_fields(self, path: FieldPath, annotation: dict[str, Any], avro_type: str) -> list[Searchable]:
        """The field that an annotation declares, its aliases, and the fields that DataHub derives from it."""
        name = annotation.get("fieldName") or next(step for step in reversed(path) if step != "*")
        kind = annotation.get("fieldType") or DEFAULT_FIELD_TYPES.get(avro_type, "TEXT")
        facet = annotation.get("filterNameOverride", name) if annotation.get("addToFilters") else None
        in_queries = annotation.get("queryByDefault", kind in TEXT_TYPES)
        fields = [Searchable(self.name, path, name, kind, in_queries, annotation.get("boostScore", 1.0), facet)]
        fields += [Searchable(self.name, path, alias, kind) for alias in annotation.get("fieldNameAliases", ())]
        if flag := annotation.get("hasValuesFieldName"):
            fields.append(Searchable(self.name, path, flag, "BOOLEAN", derived="has"))
        if number := annotation.get("numValuesFieldName"):
            fields.append(Searchable(self.name, path, number, "COUNT", derived="count"))
        return fields


class EntitySpec:
    def __init__(self, key_class: Any) -> None:
        self.name: str = key_class.ASPECT_INFO["keyForEntity"]
        self.key = ASPECTS[key_class.ASPECT_NAME]
        self.key_fields: list[str] = [field.name for field in self.key.schema.fields]
        newer = release.NEWER_EVERYWHERE | release.NEWER_ASPECTS.get(self.name, set())
        names = [self.key.name, *key_class.ASPECT_INFO["entityAspects"]]
        self.aspects = {name: ASPECTS[name] for name in names if name in ASPECTS and name not in newer}

    def aspect_in_any_case(self, name: str) -> AspectSpec | None:
        if name in self.aspects:
            return self.aspects[name]
        return next((aspect for aspect in self.aspects.values() if aspect.name.lower() == name.lower()), None)

    @cached_property
    def searchables(self) -> dict[str, list[Searchable]]:
        by_name: dict[str, list[Searchable]] = {}
        for aspect in self.aspects.values():
            for searchable in aspect.searchables:
                by_name.setdefault(searchable.name, []).append(searchable)
        return by_name


ASPECTS = {name: AspectSpec(record_class) for name, record_class in ASPECT_NAME_MAP.items()}
# DataHub looks entity types up without regard to case.
ENTITIES = {name.lower(): EntitySpec(key) for name, key in KEY_ASPECTS.items() if name not in release.NEWER_ENTITIES}


def entity_named(name: str) -> EntitySpec:
    if (entity := ENTITIES.get(name.lower())) is None:
        raise BadArgument(f"Failed to find entity with name {name} in EntityRegistry")
    return entity


@cache
def lineage_kinds(source_type: str) -> dict[tuple[str, str], bool]:
    """For each (relationship, destination type) that is lineage: whether the destination is upstream."""
    if source_type == "schemaField":
        return {("DownstreamOf", "schemaField"): True}
    kinds = {}
    for aspect in entity_named(source_type).aspects.values():
        for relationship in aspect.relationships:
            if relationship.is_lineage:
                for target in relationship.targets:
                    kinds[relationship.name, target] = relationship.is_upstream
    return kinds
