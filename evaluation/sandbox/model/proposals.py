"""A proposed change to one aspect, and the JSON forms that it arrives in."""

from collections.abc import Iterator
from typing import Any

import msgspec
from datahub.metadata.schema_classes import SystemMetadataClass

from evaluation.sandbox.errors import BadArgument, Invalid, Unhandled
from evaluation.sandbox.model import schemas, urns
from evaluation.sandbox.model.registry import ASPECTS, AspectSpec, EntitySpec, entity_named
from evaluation.sandbox.model.release import NO_RUN_ID
from evaluation.sandbox.model.values import Json, from_avro

CHANGE_TYPES = ("UPSERT", "UPDATE", "CREATE", "CREATE_ENTITY", "PATCH")
ASPECT_OF_RECORD = {schemas.pegasus_name(aspect.schema): name for name, aspect in ASPECTS.items()}


class Stamp(msgspec.Struct, frozen=True, gc=False):
    time: int
    actor: str

    def as_json(self) -> Json:
        return {"time": self.time, "actor": self.actor}


class Proposal(msgspec.Struct, frozen=True, gc=False):
    urn: str
    entity: EntitySpec
    aspect: AspectSpec
    change: str
    value: Any
    stamp: Stamp
    system: Json
    # Names are in lower case.
    headers: dict[str, str] | None = None

    def header(self, name: str) -> str | None:
        return self.headers.get(name) if self.headers else None


class Envelope(msgspec.Struct, frozen=True):
    """A MetadataChangeProposal."""

    entityType: str
    changeType: str
    entityUrn: str | None = None
    entityKeyAspect: Json | None = None
    aspectName: str | None = None
    aspect: Json | None = None
    systemMetadata: Json | None = None
    headers: dict[str, str] | None = None

    def urn(self) -> str:
        if self.entityUrn is not None:
            return self.entityUrn
        entity = entity_named(self.entityType)
        key = payload(self.entityKeyAspect)
        if not isinstance(key, dict) or not all(isinstance(key.get(name), str) for name in entity.key_fields):
            raise BadArgument("A proposal needs an entityUrn or a whole entityKeyAspect")
        parts = ",".join(key[name] for name in entity.key_fields)
        return f"urn:li:{entity.name}:" + (f"({parts})" if len(entity.key_fields) > 1 else parts)


def payload(aspect: Json | None) -> Any:
    """The value in a GenericAspect. Files may hold it unserialised, under `json`."""
    if aspect is not None and "json" in aspect:
        return aspect["json"]
    if aspect is None or not isinstance(aspect.get("value"), str | bytes):
        raise BadArgument("The proposal has no aspect value")
    try:
        return msgspec.json.decode(aspect["value"])
    except (ValueError, RecursionError) as error:
        raise BadArgument(f"The aspect's value is not JSON: {error}") from error


def propose(
    urn: str,
    aspect_name: str,
    value: Any,
    stamp: Stamp,
    *,
    change: str = "UPSERT",
    system: Json | None = None,
    headers: dict[str, str] | None = None,
    entity_type: str | None = None,
) -> Proposal:
    """Checks the target. The value is checked when it is written, which an asynchronous client never hears of."""
    entity = urns.valid_entity(urn)
    if entity_type is not None and entity_type != entity.name and entity_type.lower() != entity.name.lower():
        raise Invalid(f"URN entity type does not match MCP entity type. {entity.name!r} != {entity_type!r}")
    if (aspect := entity.aspects.get(aspect_name)) is None:
        raise Invalid(f"Unknown aspect {aspect_name} for entity {entity.name}")
    if change not in CHANGE_TYPES or (aspect.is_timeseries and change != "UPSERT"):
        raise Unhandled(f"ChangeType not supported: {change} for {aspect_name}")
    lowered = {name.lower(): text for name, text in headers.items()} if headers else None
    return Proposal(urn, entity, aspect, change, value, stamp, system_metadata(system, stamp), lowered)


def system_metadata(given: Json | None, stamp: Stamp) -> Json:
    if not given:
        return {"lastObserved": stamp.time, "runId": NO_RUN_ID}
    try:
        system = schemas.as_record(from_avro(given) if None in given.values() else given, SystemMetadataClass)
    except msgspec.ValidationError as error:
        raise Invalid(f"Failed to validate systemMetadata: {error}") from error
    system["lastObserved"] = system.get("lastObserved") or stamp.time
    system.setdefault("runId", NO_RUN_ID)
    return system


def snapshot_aspects(snapshot: Any) -> Iterator[tuple[str, str, Any]]:
    """(URN, aspect name, value) for each aspect of a MetadataChangeEvent. An unknown one keeps its record's name."""
    body = _only_member(snapshot)[1]
    if not isinstance(body, dict) or not isinstance(body.get("urn"), str) or not isinstance(body.get("aspects"), list):
        raise BadArgument("A snapshot needs a urn and a list of aspects")
    for item in body["aspects"]:
        record, value = _only_member(item)
        yield body["urn"], ASPECT_OF_RECORD.get(record.replace(".pegasus2avro", ""), record), value


def _only_member(union: Any) -> tuple[str, Any]:
    if not isinstance(union, dict) or len(union) != 1:
        raise BadArgument("A snapshot, and each of its aspects, is an object whose one key names its type")
    return next(iter(union.items()))
