"""The checks on an aspect's value that need nothing but the value."""

from functools import lru_cache
from typing import Any

import msgspec

from evaluation.sandbox.errors import BadArgument, Invalid
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.registry import ENTITIES, AspectSpec
from evaluation.sandbox.model.schemas import as_record
from evaluation.sandbox.model.values import FieldPath, Json, values_at

FIELD_LISTS = {"schemaMetadata": "fields", "editableSchemaMetadata": "editableSchemaFieldInfo"}
DATA_TYPES = ("string", "number", "date", "urn", "rich_text")


def validated(aspect: AspectSpec, given: Any) -> Json:
    """A checked copy of the value, without the fields that DataHub 1.6 does not know."""
    try:
        value = as_record(given, aspect.record_class)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Invalid(f"Failed to validate {aspect.name}: {error}") from error
    for path in aspect.unions:
        if any(len(union) != 1 for union in values_at(value, path)):
            raise Invalid(
                f"Failed to validate {aspect.name}: {_path_text(path)} must name exactly one of its known types"
            )
    _check_urns(aspect, value)
    if aspect.name in FIELD_LISTS:
        _check_field_paths(aspect, value)
    return value


def _check_urns(aspect: AspectSpec, value: Json) -> None:
    for path, urn_class, targets in aspect.urn_fields:
        if path[0] in value:
            for urn in values_at(value, path):
                if problem := _reference_problem(urn, urn_class, targets):
                    raise Invalid(f'{aspect.name} {_path_text(path)}: "Provided urn {urn}" is invalid: {problem}')
    for path, rule in aspect.urn_rules.items():
        for field in values_at(value, path):
            for urn in field if isinstance(field, list) else [field]:
                _check_rule(urn, path, rule)


def _check_field_paths(aspect: AspectSpec, value: Json) -> None:
    paths = [field["fieldPath"] for field in value[FIELD_LISTS[aspect.name]]]
    if "" in paths:
        raise Invalid(f"{aspect.name} aspect has empty field path.")
    if len(set(paths)) != len(paths):
        raise Invalid(f"{aspect.name} aspect has duplicated field paths")


def _path_text(path: FieldPath) -> str:
    return "/" + "/".join(path)


@lru_cache(maxsize=200_000)
def _reference_problem(urn: str, urn_class: str, targets: frozenset[str] | None) -> str | None:
    required = ENTITIES.get(urn_class.removesuffix("Urn").lower())
    check = urns.loadable_entity if required else urns.referenced_entity
    try:
        check(urn)
    except BadArgument as error:
        return str(error)
    if required is not None and urns.type_of(urn) != required.name:
        return f"Unable to instantiate urn type: {urn_class}"
    if targets is not None and urns.type_of(urn) not in targets:
        return f"Entity type for urn: {urn} is not a valid destination for field path"
    return None


def _check_rule(urn: str, path: FieldPath, rule: Json) -> None:
    if rule.get("strict", True) and (problem := _strict_problem(urn)):
        raise Invalid(problem)
    if (allowed := rule.get("entityTypes")) and urns.type_of(urn) not in allowed:
        raise Invalid(
            f"Invalid entity type urn validation failure (Required: [{', '.join(allowed)}]). "
            f"Path: {_path_text(path)} Urn: {urn}"
        )
    if rule.get("exist", True) and not _is_built_in(urn):
        raise Invalid(f"Urn validation failure. Urn does not exist. Path: {_path_text(path)} Urn: {urn}")


@lru_cache(maxsize=200_000)
def _strict_problem(urn: str) -> str | None:
    try:
        urns.check_strictly(urn)
    except BadArgument as error:
        return str(error)
    return None


def _is_built_in(urn: str) -> bool:
    """Only data types and entity types must exist, and a server creates those when it starts."""
    entity_type, (name, *_) = urns.parse(urn)
    if not name.startswith("datahub."):
        return False
    name = name.removeprefix("datahub.")
    return name in DATA_TYPES if entity_type == "dataType" else any(entity.name == name for entity in ENTITIES.values())
