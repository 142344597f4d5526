"""Aspect values are Pegasus JSON. Once stored they are shared, so nothing changes one in place."""

from typing import Any

Json = dict[str, Any]
FieldPath = tuple[str, ...]


def values_at(value: Any, path: FieldPath) -> list[Any]:
    """Everything found at a path, in which `*` steps into a list, or into a map as `key=value` entries."""
    values = [value]
    for step in path:
        if step == "*":
            values = [item for parent in values for item in _items(parent)]
        else:
            values = [parent[step] for parent in values if isinstance(parent, dict) and step in parent]
        if not values:
            break
    return values


def _items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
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
