"""PATCH: lists become maps by their keys, a JSON Patch is applied, and the maps become lists again."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from evaluation.sandbox.errors import BadArgument, Unhandled
from evaluation.sandbox.model.proposals import Stamp
from evaluation.sandbox.model.release import SYSTEM_ACTOR
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store import templates

Keys = dict[str, list[str]]


class Operation(msgspec.Struct, frozen=True):
    op: Literal["add", "remove", "replace", "test"]
    path: str
    value: Any = None


class Patch(msgspec.Struct, frozen=True):
    patch: list[Operation]
    arrayPrimaryKeys: Keys | None = None
    forceGenericPatch: bool | None = None

    @property
    def is_generic(self) -> bool:
        return bool(self.arrayPrimaryKeys or self.forceGenericPatch)


def parse_patch(given: Any) -> Patch:
    try:
        return msgspec.convert({"patch": given} if isinstance(given, list) else given, Patch)
    except msgspec.ValidationError as error:
        raise BadArgument(f"Invalid JSON Patch: {error}") from error


def patched(aspect: str, current: Json | None, patch: Patch, now: int) -> Json:
    if not patch.is_generic and aspect not in templates.KEYS:
        raise Unhandled(
            f"Patch not supported for aspect with name {aspect}. It has no template: send arrayPrimaryKeys."
        )
    if current is None:
        current = templates.default(aspect, Stamp(now, SYSTEM_ACTOR).as_json())
    document: Json = _copy(current)
    try:
        if patch.is_generic:
            _apply_keyed(document, patch.arrayPrimaryKeys or {}, patch.patch)
        else:
            _apply_template(document, aspect, patch.patch)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unhandled(f"Error performing JSON PATCH on aspect {aspect}: {error!r}") from error
    return document


def _copy(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _apply_keyed(document: Json, keys: Keys, operations: Sequence[Operation]) -> None:
    _to_maps(document, keys)
    _apply(document, operations)
    _to_lists(document, keys)


def _apply_template(document: Json, aspect: str, operations: Sequence[Operation]) -> None:
    keys = templates.KEYS[aspect]
    has_columns = aspect in ("upstreamLineage", "dataJobInputOutput")
    _to_maps(document, keys)
    if has_columns:
        document["fineGrainedLineages"] = templates.column_tree(document.get("fineGrainedLineages", []))
    for name, labels in _column_labels(document):
        _to_maps(labels, templates.KEYS[name])
    _apply(document, operations)
    for name, labels in _column_labels(document):
        _to_lists(labels, templates.KEYS[name])
        if name == "glossaryTerms":
            labels.setdefault("auditStamp", document.get("lastModified") or Stamp(0, SYSTEM_ACTOR).as_json())
    for path, column in document.get("editableSchemaFieldInfo", {}).items():
        column.setdefault("fieldPath", path)
    if has_columns:
        document["fineGrainedLineages"] = templates.column_list(document["fineGrainedLineages"])
    _to_lists(document, keys)


def _column_labels(document: Json) -> Iterator[tuple[str, Json]]:
    for column in document.get("editableSchemaFieldInfo", {}).values():
        for name in ("globalTags", "glossaryTerms"):
            if name in column:
                yield name, column[name]


def _to_maps(document: Json, keys: Keys) -> None:
    """Items with the same keys merge into one."""
    for field, names in keys.items():
        tree: Json = {}
        for item in document[field] if isinstance(document.get(field), list) else ():
            node = tree
            for name in names:
                node = node.setdefault(_key(item, name), {})
            if names:
                node.update(item)
            else:
                # In a list of strings, each is its own key.
                node[item if isinstance(item, str) else ""] = item
        document[field] = tree


def _key(item: Any, name: str) -> str:
    for step in name.split("␟"):
        item = item.get(step) if isinstance(item, dict) else None
    return "" if item is None or isinstance(item, dict | list) else str(item)


def _to_lists(document: Json, keys: Keys) -> None:
    for field, names in keys.items():
        tree = document.get(field) or {}
        if isinstance(tree, dict):
            document[field] = _leaves(tree, len(names)) if names else list(tree.values())


def _leaves(node: Any, depth: int) -> list[Any]:
    if depth == 0:
        return node if isinstance(node, list) else [node]
    children = node.values() if isinstance(node, dict) else node
    return [leaf for child in children for leaf in _leaves(child, depth - 1)]


def _steps(operation: Operation) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in operation.path.split("/")[1:]]


def _apply(document: Json, operations: Sequence[Operation]) -> None:
    # DataHub first creates every missing parent, and whatever is to be removed; so removing what is absent succeeds.
    for operation in operations:
        steps = _steps(operation)
        node: Any = document
        for step in steps if operation.op == "remove" else steps[:-1]:
            node = node.setdefault(step, {})
    for operation in operations:
        _apply_operation(document, operation)


def _apply_operation(document: Json, operation: Operation) -> None:
    *parents, last = _steps(operation)
    node: Any = document
    for step in parents:
        node = node[step]
    if operation.op != "add" and last not in node:
        raise BadArgument(f"Invalid JSON Patch: there is nothing at {operation.path}")
    if operation.op == "remove":
        del node[last]
    elif operation.op == "test":
        if node[last] != operation.value:
            raise BadArgument(f"Invalid JSON Patch: the test of {operation.path} failed")
    elif isinstance(node, list):
        node.insert(len(node) if last == "-" else int(last), _copy(operation.value))
    else:
        node[last] = _copy(operation.value)
