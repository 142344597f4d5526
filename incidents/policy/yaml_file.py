"""Reading the policy file so that every mistake is reported with its line.

The YAML is walked beside the types that it must fit, so a value is read as its key expects: `on` and `1.10` stay text
where text is wanted, and a duration can be written `24h`.
"""

import re
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from incidents.policy.sections import Policy
from lineage.core.errors import InvalidInput
from lineage.core.text import read_text

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 100
# Aliases let a small file stand for a huge one.
MAX_VALUES = 200_000
# A long text counts as one more value for each so many characters.
CHARACTERS_PER_VALUE = 100
SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
NULL = "tag:yaml.org,2002:null"
MERGE = "tag:yaml.org,2002:merge"

# The key node and the value node of each entry of a mapping, by the key's text.
Entries = dict[str, tuple[yaml.Node, yaml.Node]]


def read_policy(path: Path) -> Policy:
    if path.stat().st_size > MAX_BYTES:
        raise InvalidInput(f"{path} is larger than the limit of 1 MB.")
    text = read_text(path)
    try:
        _check_size(path, text)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " The file has a non-breaking space, which YAML does not treat as a space." if "\u00a0" in text else ""
        raise InvalidInput(f"{path}, line {line}: this is not valid YAML: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error
    if root is None or root.tag == NULL:
        return Policy()
    policy: Policy = _Reader(path).value(root, inspect.type_info(Policy), "")
    return policy


def _check_size(path: Path, text: str) -> None:
    """Counts while streaming, because building a megabyte of tiny values would take 300 MB."""
    depth = 0
    values = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.NodeEvent):
            values += 1
        if depth > MAX_DEPTH:
            raise InvalidInput(f"{path} is nested deeper than the limit of {MAX_DEPTH}.")
        if values > MAX_VALUES:
            raise InvalidInput(f"{path} has more than the limit of {MAX_VALUES:,} values.")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0

    def error(self, node: yaml.Node, message: str) -> InvalidInput:
        return InvalidInput(f"{self.path}, line {node.start_mark.line + 1}: {message}")

    def spend(self, node: yaml.Node) -> None:
        """Counts a node towards MAX_VALUES. An alias is counted each time that it is expanded."""
        self.count += 1 + (len(node.value) // CHARACTERS_PER_VALUE if isinstance(node, yaml.ScalarNode) else 0)
        if self.count > MAX_VALUES:
            raise self.error(node, f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values.")

    def value(self, node: yaml.Node, kind: inspect.Type, where: str) -> Any:
        self.spend(node)
        while isinstance(kind, inspect.Metadata | inspect.UnionType):
            kind = kind.type if isinstance(kind, inspect.Metadata) else kind.types[0]
        if isinstance(kind, inspect.StructType):
            return self.section(node, kind, where)
        if isinstance(kind, inspect.DictType):
            entries = self.entries(node, where).items()
            return {key: self.value(item, kind.value_type, f"{where}.{key}") for key, (_, item) in entries}
        if isinstance(kind, inspect.VarTupleType):
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return [self.value(item, kind.item_type, f"{where}[{index}]") for index, item in enumerate(items)]
        return self.scalar(node, kind, where)

    def scalar(self, node: yaml.Node, kind: inspect.Type, where: str) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(node, f"{where} takes a single value.")
        if isinstance(kind, inspect.TimeDeltaType):
            return self.duration(node, where)
        if isinstance(kind, inspect.BoolType):
            return yaml.SafeLoader.bool_values.get(node.value.lower(), node.value)
        if isinstance(kind, inspect.LiteralType) and node.value not in kind.values:
            raise self.error(node, f"{where} is {node.value!r}; it must be one of {', '.join(map(str, kind.values))}.")
        return node.value

    def section(self, node: yaml.Node, kind: inspect.StructType, where: str) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        values = {}
        nodes = {}
        for key, (key_node, item) in self.entries(node, where).items():
            if key not in fields:
                nearest = get_close_matches(key.lower(), fields, 1, cutoff=0)[0]
                in_section = f" in {where}" if where else ""
                raise self.error(key_node, f"unknown key {key!r}{in_section}. Did you mean {nearest!r}?")
            if item.tag != NULL:
                nodes[key] = item
                values[key] = self.value(item, fields[key].type, f"{where}.{key}".lstrip("."))
        try:
            return msgspec.convert(values, kind.cls, strict=False)
        except msgspec.ValidationError as error:
            problem, _, at = str(error).partition(" - at `$.")
            key = re.split(r"[`.\[]", at)[0]
            place = nodes.get(key, node)
            given = f" is {place.value!r}" if isinstance(place, yaml.ScalarNode) else ""
            key_path = f"{where}.{key}".strip(".")
            raise self.error(place, f"{key_path}{given}: {problem}.") from error

    def entries(self, node: yaml.Node, where: str, depth: int = 0) -> Entries:
        if node.tag == NULL:
            return {}
        if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH:
            raise self.error(node, f"{where or 'the file'} must hold `key: value` lines.")
        merged: Entries = {}
        own: Entries = {}
        for key, item in node.value:
            self.spend(key)
            if key.tag == MERGE:
                self.merge_into(merged, item, where, depth + 1)
            elif not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "a key must be plain text.")
            elif key.value in own:
                first_key, _ = own[key.value]
                raise self.error(key, f"{key.value!r} is set twice, first on line {first_key.start_mark.line + 1}.")
            else:
                own[key.value] = key, item
        return merged | own

    def merge_into(self, merged: Entries, node: yaml.Node, where: str, depth: int) -> None:
        """Adds the entries of a `<<` key's mappings. The first mapping that has a key wins."""
        sources = node.value if isinstance(node, yaml.SequenceNode) else [node]
        for source in sources:
            self.spend(source)
            for name, (key, item) in self.entries(source, where, depth).items():
                self.spend(key)
                merged.setdefault(name, (key, item))

    def duration(self, node: yaml.ScalarNode, where: str) -> timedelta:
        text = node.value.strip().lower()
        try:
            if text.startswith("p"):
                length = msgspec.convert(text, timedelta)
            elif re.fullmatch(r"(?:\d+(?:\.\d+)?\s*[a-z]+\s*)++", text):
                parts = re.findall(r"([\d.]+)\s*([a-z]+)", text)
                length = timedelta(seconds=sum(float(number) * SECONDS_PER_UNIT[unit] for number, unit in parts))
            else:
                length = timedelta(0)
        except (msgspec.ValidationError, KeyError, OverflowError):
            length = timedelta(0)
        if not timedelta(0) < length <= timedelta(days=3650):
            raise self.error(
                node, f"{where} is {node.value!r}; it must be a length of time, such as 90s, 15m, 24h or 7d."
            )
        return length
