"""URNs, parsed and validated as DataHub's `Urn`, `TupleKey` and `UrnValidationUtil` do."""

import re
from functools import lru_cache
from urllib.parse import quote_plus

import msgspec

from evaluation.sandbox.errors import BadArgument
from evaluation.sandbox.model.registry import EntitySpec, entity_named
from evaluation.sandbox.model.schemas import as_record
from evaluation.sandbox.model.values import Json

URN = re.compile(r"urn:[a-z]+:([a-z][A-Za-z0-9_]*):(.+)", re.DOTALL)
PUNCTUATION = re.compile(r"[(),]")
MAX_ENCODED_LENGTH = 512


def type_of(urn: str) -> str:
    """The entity type of a URN that has been parsed before."""
    return urn.split(":", 3)[2]


def parse(urn: str) -> tuple[str, list[str]]:
    """The entity type and the parts of the key."""
    if (match := URN.fullmatch(urn)) is None:
        raise BadArgument(f"Invalid urn!: {urn}")
    entity_type, key = match.groups()
    is_tuple = key.startswith("(")
    parts = []
    depth = 0
    start = 1
    for mark in PUNCTUATION.finditer(key):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth < 0:
            break
        if is_tuple and depth == 1 and mark[0] == ",":
            parts.append(key[start : mark.start()])
            start = mark.end()
    parts.append(key[start:].removesuffix(")") if is_tuple else key)
    if depth != 0 or not all(parts):
        raise BadArgument(f"Invalid urn!: {urn}")
    return entity_type, parts


def key_of(urn: str) -> Json:
    entity_type, parts = parse(urn)
    fields = entity_named(entity_type).key_fields
    if len(parts) != len(fields):
        raise BadArgument(f"Failed to convert urn to entity key: {urn} needs the parts {', '.join(fields)}")
    return dict(zip(fields, parts, strict=True))


@lru_cache(maxsize=200_000)
def referenced_entity(urn: str) -> EntitySpec:
    """Checks only the entity type and the number of parts, as for most URNs inside an aspect."""
    key_of(urn)
    return entity_named(type_of(urn))


@lru_cache(maxsize=200_000)
def loadable_entity(urn: str) -> EntitySpec:
    """Also checks the parts of the key: the environment, and the URNs among them."""
    key = key_of(urn)
    entity = entity_named(type_of(urn))
    try:
        as_record(key, entity.key.record_class)
        for path, _, _ in entity.key.urn_fields:
            referenced_entity(key[path[0]])
    except (msgspec.ValidationError, BadArgument) as error:
        raise BadArgument(f"Invalid urn: {urn} Cause: {error}") from error
    return entity


@lru_cache(maxsize=200_000)
def valid_entity(urn: str) -> EntitySpec:
    """The check on a URN that is written."""
    entity = loadable_entity(urn)
    if urn != urn.strip():
        raise BadArgument("Error: cannot provide an URN with leading or trailing whitespace")
    if entity.name != "schemaField" and _is_too_long(urn):
        raise BadArgument(f"Error: cannot provide an URN longer than {MAX_ENCODED_LENGTH} bytes (when URL encoded)")
    if "␟" in urn:
        raise BadArgument("Error: URN cannot contain ␟ character")
    return entity


def _is_too_long(urn: str) -> bool:
    if urn.isascii() and 3 * len(urn) <= MAX_ENCODED_LENGTH:
        return False
    return len(quote_plus(urn, safe="*")) > MAX_ENCODED_LENGTH


def check_strictly(urn: str) -> None:
    """What a `UrnValidation` annotation adds: no bare parenthesis or comma in a part."""
    valid_entity(urn)
    for part in parse(urn)[1]:
        if not part.startswith("urn:li:") and "%28" not in part and "%29" not in part and PUNCTUATION.search(part):
            raise BadArgument(f"Illegal characters detected in URN {urn} component(s): [{part}]")


def field_urn(parent: str, field_path: str) -> str:
    encoded = field_path.replace("(", "%28").replace(")", "%29").replace(",", "%2C")
    return f"urn:li:schemaField:({parent},{encoded})"


def platform_of(urn: str) -> str | None:
    """The platform that an entity's key names, if it names one."""
    entity_type, parts = parse(urn)
    if entity_type in ("dataset", "mlModel", "mlModelGroup", "mlModelDeployment", "mlFeatureTable"):
        return parts[0]
    if entity_type in ("chart", "dashboard", "dataFlow"):
        return f"urn:li:dataPlatform:{parts[0].lower()}"
    return platform_of(parts[0]) if entity_type == "dataJob" else None
