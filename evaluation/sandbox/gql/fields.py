"""How a GraphQL type is declared here: which of DataHub's fields are served, and where each one's value comes from.

The value of an entity is its URN; that of any other object is a dict. A field that is not declared is an error in
both ways of executing, so that a client is never told "null" about something that the sandbox does not model.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from evaluation.sandbox.access import Caller
from evaluation.sandbox.errors import BadArgument
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.catalog import Catalog

# GraphQL takes one value where a list is expected.
LIST_ARGUMENTS = frozenset(
    (
        "and",
        "assigneeUrns",
        "filters",
        "orFilters",
        "resourceUrns",
        "resources",
        "sortCriteria",
        "tagUrns",
        "types",
        "urns",
        "values",
    )
)


class Context(msgspec.Struct, frozen=True):
    catalog: Catalog
    caller: Caller

    def aspect(self, urn: str, name: str) -> Json | None:
        return self.catalog.primary.value(urn, name)


class Arguments(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A null argument counts as absent, so the defaults are those of DataHub's resolvers."""


Resolve = Callable[[Any, Any, Context], Any]


class Field(msgspec.Struct, frozen=True):
    # None reads the key of the field's own name.
    resolve: Resolve | None = None
    # None for a scalar. "!" is given only where a null can arise, so that it spreads as it does with the schema.
    type: str | None = None
    arguments: Any = Arguments

    @property
    def type_name(self) -> str | None:
        return self.type and self.type.strip("[]!")

    @property
    def is_required(self) -> bool:
        return self.type is not None and self.type.endswith("!")

    def parse(self, given: Json) -> Any:
        try:
            return msgspec.convert(_normalise_arguments(given), self.arguments)
        except msgspec.ValidationError as error:
            raise BadArgument(f"The sandbox catalog cannot use these arguments: {error}") from error


def _normalise_arguments(value: Any) -> Any:
    if isinstance(value, list):
        return [_normalise_arguments(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _normalise_arguments([item] if name in LIST_ARGUMENTS and not isinstance(item, list) else item)
        for name, item in value.items()
        if item is not None
    }


Types = dict[str, dict[str, Field]]


def fields(scalars: str = "", /, **others: Field | str) -> dict[str, Field]:
    """Declares a type's fields.

    `scalars` lists, separated by spaces, those that are read from the key of the same name. Each keyword is a `Field`,
    or the type name of an object that is read from the key of the same name.
    """
    plain = {name: Field() for name in scalars.split()}
    return plain | {name: Field(type=field) if isinstance(field, str) else field for name, field in others.items()}


def computed(compute: Callable[[Any], Any], type: str | None = None) -> Field:
    return Field(lambda source, _, __: compute(source), type)


def constant(value: Any, type: str | None = None) -> Field:
    return computed(lambda _: value, type)


def get_path(value: Any, path: str, default: Any = None) -> Any:
    for step in path.split("."):
        if value is None:
            break
        value = value.get(step)
    return default if value is None else value


def at(path: str, type: str | None = None, *, default: Any = None) -> Field:
    """A field whose value is at this dotted path in its parent's value."""
    return computed(lambda source: get_path(source, path, default), type)


def with_entity_urn(value: Any, urn: str) -> Any:
    """Parts of an aspect carry the URN of its entity, which DataHub shows as `associatedUrn`."""
    if isinstance(value, list):
        return [with_entity_urn(item, urn) for item in value]
    return None if value is None else {**value, "associatedUrn": urn}


def part(key: str, type: str) -> Field:
    """A field that is a nested object of an aspect."""
    return computed(lambda source: with_entity_urn(source.get(key), source["associatedUrn"]), type)


def aspect(name: str, type: str) -> Field:
    """A field of an entity that is one of its aspects."""
    return Field(lambda urn, _, context: with_entity_urn(context.aspect(urn, name), urn), type)


def in_aspect(name: str, path: str, type: str | None = None, *, default: Any = None) -> Field:
    """A field of an entity whose value is at this dotted path in one of its aspects."""
    return Field(lambda urn, _, context: get_path(context.aspect(urn, name), path, default), type)


def entries(key: str, *, default: Json | None = None) -> Field:
    """A field that shows a map as a list of keys and values."""

    def listed(source: Json) -> list[Json] | None:
        mapping = source.get(key, default)
        return None if mapping is None else [{"key": name, "value": value} for name, value in mapping.items()]

    return computed(listed, "StringMapEntry")


def float32(key: str) -> Field:
    """The model's `float` has about seven digits, however many were sent."""
    return computed(lambda source: float(f"{source[key]:.7g}") if key in source else None)
