"""dbt's YAML files. Text is only ever inserted, so that comments and layout stay as they are."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import yaml

from lineage.fixes.diffs import line_ending
from lineage.fixes.result import NoDraft
from lineage.fixes.values import spelled_like

# The keys and positions that lead to a part of a document.
Route = tuple[str | int, ...]
SECTIONS = {"model": "models", "seed": "seeds", "snapshot": "snapshots"}
TEST_KEYS = ("data_tests", "tests")


class _Indenting(yaml.SafeDumper):
    """Indents lists under their keys, as dbt's own documentation does."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def dumped(value: object) -> str:
    return yaml.dump(value, Dumper=_Indenting, sort_keys=False, allow_unicode=True, width=120)


def load(text: str) -> Any:
    """Parts that an alias shares are copied apart. Raises NoDraft."""
    try:
        return _unshared(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError, RecursionError):
        raise NoDraft("it is not valid YAML") from None


def declaration(document: Any, dbt_id: str) -> Route | None:
    """Where the document declares this model, seed, snapshot or source table."""
    kind, _, *names = dbt_id.split(".")
    if kind != "source":
        return _find_named(document, (SECTIONS[kind],), names[0])
    source = _find_named(document, ("sources",), names[0])
    return source and _find_named(document, (*source, "tables"), ".".join(names[1:]))


def tests_of(document: Any, entry: Route, column: str) -> dict[str, Route]:
    """The generic tests of a column, by name."""
    column_route = _find_named(document, (*entry, "columns"), column)
    if column_route is None:
        return {}
    tests = {}
    for key in TEST_KEYS:
        for position, test in enumerate(_list_at(document, (*column_route, key))):
            name = (test.get("test_name") or next(iter(test), "")) if isinstance(test, dict) else test
            tests[str(name)] = (*column_route, key, position)
    return tests


def add_test(text: str, entry: Route, column: str, test: object, key: str) -> str:
    """`key` is for a column that has no tests yet. Raises NoDraft if the file's form does not allow it."""
    document = load(text)
    column_route = _find_named(document, (*entry, "columns"), column)
    if column_route is None and "columns" in _value_at(document, entry):
        return _append(text, (*entry, "columns"), [{"name": column, key: [test]}])
    if column_route is None:
        return _append(text, entry, {"columns": [{"name": column, key: [test]}]})
    # dbt refuses a column that has both spellings.
    if used := next((name for name in TEST_KEYS if name in _value_at(document, column_route)), None):
        return _append(text, (*column_route, used), [test])
    return _append(text, column_route, {key: [test]})


def extend_lists(text: str, within: Route, replaces: Mapping[str, str], wanted: Callable[[Route], bool]) -> str:
    """Adds each new value to the wanted lists under `within` that have its old one. Raises NoDraft."""
    for new, old in replaces.items():
        document = load(text)
        for route in filter(wanted, _lists(_value_at(document, within), within)):
            values = _value_at(document, route)
            spelled = next(filter(None, (spelled_like(str(value), new, old) for value in values)), None)
            if spelled and spelled not in map(str, _value_at(load(text), route)):
                is_number = spelled.isdecimal() and all(isinstance(value, int) for value in values)
                text = _append(text, route, [int(spelled) if is_number else spelled])
    return text


def _append(text: str, route: Route, addition: list[Any] | dict[str, Any]) -> str:
    """Adds to the list or mapping there, and checks that nothing else has changed."""
    expected = load(text)
    target = _value_at(expected, route)
    if isinstance(target, list) and isinstance(addition, list):
        target.extend(addition)
    elif isinstance(target, dict) and isinstance(addition, dict):
        target.update(addition)
    else:
        raise NoDraft("its YAML has an unexpected form")
    changed = _inserted(text, _node_at(yaml.compose(text, yaml.SafeLoader), route), addition)
    if load(changed) != expected:
        raise NoDraft("an anchor shares that part of its YAML with another")
    return changed


def _inserted(text: str, node: yaml.CollectionNode, addition: object) -> str:
    if node.flow_style:
        inner = yaml.safe_dump(addition, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6)
        end = _end(_last_child(node)) if node.value else node.end_mark.index - 1
        return text[:end] + (", " if node.value else "") + inner.strip()[1:-1] + text[end:]
    ending = line_ending(text)
    end = _end(node)
    # After the rest of the line, which may be a comment. A block of text has ended its own line.
    if text[end - 1] != "\n":
        end = text.index("\n", end) + 1 if "\n" in text[end:] else len(text)
    lead = "" if text[end - 1] == "\n" else ending
    indent = " " * node.start_mark.column
    lines = "".join(f"{indent}{line}{ending}" for line in dumped(addition).splitlines())
    return text[:end] + lead + lines + text[end:]


def _end(node: yaml.Node) -> int:
    """Where its last value ends. A block's own end is after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = _last_child(node)
    return int(node.end_mark.index)


def _last_child(node: yaml.CollectionNode) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last


def _node_at(node: Any, route: Route) -> yaml.CollectionNode:
    for step in route:
        node = node.value[step] if isinstance(step, int) else {key.value: child for key, child in node.value}.get(step)
        if not isinstance(node, yaml.CollectionNode):
            raise NoDraft("that part of its YAML is merged in from another")
    collection: yaml.CollectionNode = node
    return collection


def _value_at(document: Any, route: Route) -> Any:
    for step in route:
        if isinstance(document, dict):
            document = document.get(step)
        else:
            document = document[step] if isinstance(document, list) and isinstance(step, int) else None
    return document


def _list_at(document: Any, route: Route) -> Sequence[Any]:
    value = _value_at(document, route)
    return value if isinstance(value, list) else ()


def _find_named(document: Any, route: Route, name: str) -> Route | None:
    for position, entry in enumerate(_list_at(document, route)):
        if isinstance(entry, dict) and re.sub('["`]', "", str(entry.get("name"))).casefold() == name.casefold():
            return (*route, position)
    return None


def _lists(value: Any, route: Route) -> Iterator[Route]:
    if isinstance(value, list):
        yield route
        for position, child in enumerate(value):
            yield from _lists(child, (*route, position))
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _lists(child, (*route, key))


def _unshared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unshared(child) for key, child in value.items()}
    return [_unshared(child) for child in value] if isinstance(value, list) else value
