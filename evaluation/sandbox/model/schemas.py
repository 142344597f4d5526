"""Reads the SDK's Avro schemas: the shape of each record, and the annotations on its fields."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from evaluation.sandbox.model.release import NEWER_FIELDS, NEWER_SYMBOLS
from evaluation.sandbox.model.values import FieldPath, Json, field_path

PRIMITIVES: dict[str, Any] = {
    "boolean": bool,
    "bytes": str,
    "double": float,
    "fixed": str,
    "float": float,
    "int": Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)],
    "long": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "string": str,
}

_typed_dict: Any = TypedDict
_shapes: dict[str, Any] = {}


def pegasus_name(schema: Any) -> str:
    name: str = getattr(schema, "fullname", schema.type)
    return name.replace(".pegasus2avro", "")


def members(schema: Any) -> dict[str, Any] | None:
    """The members of a Pegasus union, by their JSON key. Avro spells an optional field as a union too."""
    if schema.type == "record" and "fieldDiscriminator" in schema.fields_dict:
        return {field.name: field.type for field in schema.fields if field.name != "fieldDiscriminator"}
    if schema.type == "union":
        return {pegasus_name(member): member for member in schema.schemas if member.type != "null"}
    return None


def without_null(schema: Any) -> Any:
    if schema.type == "union" and len(schema.schemas) == 2 and _is_optional(schema):
        return next(member for member in schema.schemas if member.type != "null")
    return schema


def _is_optional(schema: Any) -> bool:
    return schema.type == "union" and any(member.type == "null" for member in schema.schemas)


def _fields(record: Any) -> list[Any]:
    return [field for field in record.fields if field.name not in NEWER_FIELDS.get(record.name, ())]


def shape(schema: Any) -> Any:
    """A type for `msgspec.convert`, which then checks and copies a value, and drops unknown fields as DataHub does."""
    schema = without_null(schema)
    if (choices := members(schema)) is not None:
        return _typed_dict("Union", {key: shape(member) for key, member in choices.items()}, total=False)
    if schema.type == "record":
        return _typed_dict_of(schema)
    if schema.type == "enum":
        return Literal[tuple(symbol for symbol in schema.symbols if symbol not in NEWER_SYMBOLS.get(schema.name, ()))]
    if schema.type == "array":
        return list[shape(schema.items)]  # type: ignore[misc]
    if schema.type == "map":
        return dict[str, shape(schema.values)]  # type: ignore[misc]
    return PRIMITIVES[schema.type]


def _typed_dict_of(record: Any) -> Any:
    if record.fullname not in _shapes:
        fields = {field.name: _field_shape(field) for field in _fields(record)}
        _shapes[record.fullname] = _typed_dict(record.name, fields)
    return _shapes[record.fullname]


def _field_shape(field: Any) -> Any:
    return NotRequired[shape(field.type)] if field.has_default or _is_optional(field.type) else shape(field.type)


def walk(schema: Any, path: FieldPath = (), props: Json | None = None) -> Iterator[tuple[FieldPath, Any, Json]]:
    """Every position in a schema, outermost first, with the properties of the field that starts there."""
    schema = without_null(schema)
    yield path, schema, props or {}
    if (choices := members(schema)) is not None:
        for key, member in choices.items():
            yield from walk(member, (*path, key))
    elif schema.type == "record":
        for field in _fields(schema):
            yield from walk(field.type, (*path, field.name), field.other_props)
    elif schema.type == "array":
        yield from walk(schema.items, (*path, "*"))


def annotations(schema: Any, name: str) -> dict[FieldPath, Json]:
    """One kind of annotation, by the path it applies to. An outer field may override or switch off an inner one's."""
    by_path: dict[FieldPath, Json | None] = {}
    for path, field_schema, props in walk(schema):
        if (annotation := props.get(name)) is None:
            continue
        if any(key.startswith("/") for key in annotation):
            for suffix, override in annotation.items():
                # Some single values are annotated as if they were lists.
                is_single = field_schema.type in PRIMITIVES
                by_path.setdefault(path if is_single else path + field_path(suffix), override)
        else:
            by_path.setdefault(path, annotation)
    return {path: annotation for path, annotation in by_path.items() if annotation is not None}


@cache
def _record_shape(record_class: Any) -> Any:
    return shape(record_class.RECORD_SCHEMA)


def as_record(given: Any, record_class: Any) -> Json:
    """A checked copy. Raises `msgspec.ValidationError`."""
    try:
        value: Json = msgspec.convert(given, _record_shape(record_class))
    except msgspec.ValidationError:
        # Pegasus takes 5.0 for 5.
        value = msgspec.convert(_with_integers(given), _record_shape(record_class))
    return value


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
