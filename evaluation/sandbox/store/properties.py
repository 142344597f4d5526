"""The rules for structured properties, which depend on definitions that are already stored."""

import re
from datetime import date

from evaluation.sandbox.errors import BadArgument, Invalid
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.registry import ENTITIES
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.primary import PrimaryStore


class UndefinedProperties(Invalid):
    pass


def checked_assignments(primary: PrimaryStore, urn: str, value: Json, previous: Json | None) -> Json:
    """Values of undefined properties are dropped silently, unless that would leave none."""
    given = {assignment["propertyUrn"]: assignment for assignment in value["properties"]}
    if len(given) != len(value["properties"]):
        raise Invalid("A structured property has multiple entries")
    kept = {}
    for name, assignment in given.items():
        if (definition := primary.value(name, "propertyDefinition")) is not None:
            if not primary.is_live(name):
                raise Invalid("Cannot apply a soft deleted Structured Property value")
            _check_values(name, definition, assignment["values"])
            kept[name] = assignment
    if given and not kept:
        raise UndefinedProperties(
            f"Structured properties write rejected for {urn}: no valid property assignments remain after removing "
            f"values for non-existent properties: {list(given)}"
        )
    if previous:
        _check_immutable(primary, previous["properties"], kept)
    return {"properties": list(kept.values())}


def _check_immutable(primary: PrimaryStore, previous: list[Json], assignments: dict[str, Json]) -> None:
    for old in previous:
        definition = primary.value(old["propertyUrn"], "propertyDefinition") or {}
        if definition.get("immutable") and assignments.get(old["propertyUrn"]) != old:
            raise Invalid(f"Cannot mutate an immutable property: {old['propertyUrn']}")


def _check_values(name: str, definition: Json, values: list[Json]) -> None:
    if definition.get("cardinality", "SINGLE") == "SINGLE" and len(values) > 1:
        raise Invalid(f"Property: {name} has cardinality 1, but multiple values were assigned: {values}")
    kind = definition["valueType"].rpartition(".")[2]
    allowed = [choice["value"] for choice in definition.get("allowedValues", ())]
    for value in values:
        if not _has_type(value, kind, definition.get("typeQualifier", {}).get("allowedTypes")):
            raise Invalid(f"Property: {name}, value: {value} should be a {kind}")
        if "allowedValues" in definition and value not in allowed:
            raise Invalid(f"Property: {name}, value: {value} should be one of {allowed}")


def _has_type(value: Json, kind: str, entity_types: list[str] | None) -> bool:
    if "string" not in value:
        return kind == "number"
    try:
        if kind == "number":
            float(value["string"])
        elif kind == "date":
            return date.fromisoformat(value["string"]).isoformat() == str(value["string"])
        elif kind == "urn":
            name = urns.parse(value["string"])[0].lower()
            endings = (f".{name}", f":{name}")
            return not entity_types or any(allowed.lower().endswith(endings) for allowed in entity_types)
    except (ValueError, BadArgument):
        return False
    return True


def _check_compatible(value: Json, previous: Json) -> None:
    """A change that could make stored values invalid needs a higher `version`."""
    if value["qualifiedName"] != previous["qualifiedName"]:
        raise Invalid("Cannot change the fully qualified name of a Structured Property")
    if value.get("version", "") > previous.get("version", ""):
        return
    if value["valueType"] != previous["valueType"]:
        raise Invalid("Value type cannot be changed as this is a backwards incompatible change")
    if value.get("cardinality", "SINGLE") == "SINGLE" and previous.get("cardinality") == "MULTIPLE":
        raise Invalid("Property definition cardinality cannot be changed from MULTI to SINGLE")
    if _restricts_values(value, previous):
        raise Invalid("Cannot restrict values that were previously allowed")


def _restricts_values(value: Json, previous: Json) -> bool:
    if "allowedValues" not in value:
        return False
    allowed = [choice["value"] for choice in value["allowedValues"]]
    return "allowedValues" not in previous or any(old["value"] not in allowed for old in previous["allowedValues"])


def check_definition(primary: PrimaryStore, urn: str, value: Json, previous: Json | None) -> None:
    if " " in urn or " " in value["qualifiedName"]:
        raise Invalid("Urn ID and qualified names cannot have spaces")
    if (primary.value(urn, "status") or {}).get("removed"):
        raise Invalid("Cannot mutate a soft deleted Structured Property Definition")
    if "version" in value and not re.fullmatch("[0-9]{14}", value["version"]):
        raise Invalid("Invalid version specified. Must match [0-9]{14}")
    allowed_types = value.get("typeQualifier", {}).get("allowedTypes", ())
    if not {f"urn:li:entityType:datahub.{entity.name}" for entity in ENTITIES.values()}.issuperset(allowed_types):
        raise Invalid(f"Provided allowedType that does not exist. List of allowedTypes: {allowed_types}")
    if previous is not None:
        _check_compatible(value, previous)
