"""Aspect values are Pegasus JSON. Once stored they are shared, so nothing changes one in place."""

from typing import Any

Json = dict[str, Any]
FieldPath = tuple[str, ...]


def values_at(value: Any, path: FieldPath) -> list[Any]:
    """Everything found at a path, in which `*` steps into a list, or into a map as `key=value` entries."""
    found = [value]
    for step in path:
        if step == "*":
            found = [item for each in found for item in (each if isinstance(each, list) else _entries(each))]
        else:
            found = [each[step] for each in found if isinstance(each, dict) and step in each]
        if not found:
            break
    return found


def _entries(value: Any) -> list[str]:
    return [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else []


def from_avro(value: Any) -> Any:
    """The SDK's objects are spelt with nulls and other type names, which it converts before it sends them."""
    if isinstance(value, list):
        return [from_avro(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {str(key).replace(".pegasus2avro.", "."): from_avro(item) for key, item in value.items() if item is not None}


def field_path(text: str) -> FieldPath:
    return tuple(text.strip("/").split("/"))
