"""A stored picture, arranged as a list for the page and as data for its script."""

import json
from collections import Counter, defaultdict
from functools import cached_property

from msgspec import Struct

from incidents.web.tags import entity
from lineage.core.urns import entity_type, name_of, platform_of
from lineage.reports.illustration.result import ROLES, Node, Picture, Role, key_of

# Each role's name, what several of it are, and what it means.
LEGEND: dict[Role, tuple[str, str, str]] = {
    "cause": ("Cause", "to blame", "Where the problem starts"),
    "symptom": ("Symptom", "with symptoms", "Where it shows"),
    "path": ("On the path", "on the path", "The problem passed through it"),
    "rejected": ("Ruled out", "ruled out", "It has an anomaly that is not the cause"),
    "affected": ("Affected", "affected", "The bad data reached it"),
    "possible": ("Possibly affected", "possible", "The bad data may have reached it"),
    "unknown": ("Unknown", "unknown", "Too little was observed to tell"),
    "ok": ("OK", "ok", "Its signals are good"),
}


class Row(Struct, frozen=True):
    key: str
    node: Node
    word: str
    kind: str
    asked: bool
    inputs: list[str]
    readers: list[str]


class Group(Struct, frozen=True):
    role: Role
    name: str
    meaning: str
    rows: list[Row]
    total: int
    unlisted: int


class LineageView:
    def __init__(self, picture: Picture) -> None:
        self.picture = picture

    @cached_property
    def rows(self) -> dict[str, Row]:
        inputs = defaultdict(list)
        readers = defaultdict(list)
        for link in self.picture.links:
            if not link.skipped:
                inputs[link.downstream].append(link.upstream)
                readers[link.upstream].append(link.downstream)
        rows = (
            Row(
                key_of(node.urn),
                node,
                node.reading.word or LEGEND[node.reading.role][0],
                _kind(node.urn),
                node.urn == self.picture.root,
                inputs[node.urn],
                readers[node.urn],
            )
            for node in self.picture.nodes
        )
        return {row.key: row for row in rows}

    @cached_property
    def groups(self) -> list[Group]:
        unlisted: Counter[Role] = Counter()
        for node in self.picture.nodes:
            for _, role, count in node.beyond:
                unlisted[role] += count
        groups = []
        for role in ROLES:
            rows = [row for row in self.rows.values() if row.node.reading.role == role]
            if total := len(rows) + unlisted[role]:
                groups.append(Group(role, LEGEND[role][0], LEGEND[role][2], rows, total, unlisted[role]))
        return groups

    @property
    def total(self) -> int:
        return sum(group.total for group in self.groups)

    @property
    def data(self) -> str:
        keys = {row.node.urn: key for key, row in self.rows.items()}
        nodes = [
            {
                "key": row.key,
                "schema": name_of(row.node.urn).rpartition(".")[0],
                "name": name_of(row.node.urn).rpartition(".")[2],
                "kind": row.kind,
                "role": row.node.reading.role,
                "word": row.word,
                "note": row.node.reading.note,
                "asked": row.asked,
                "folded": row.node.folded,
                "side": row.node.side,
                "via": keys.get(row.node.via),
                "depth": row.node.depth,
                "beyond": row.node.beyond,
            }
            for row in self.rows.values()
        ]
        links = [(keys[one.upstream], keys[one.downstream], one.kind, one.skipped) for one in self.picture.links]
        several = {role: words[1] for role, words in LEGEND.items()}
        return json.dumps({"nodes": nodes, "links": links, "several": several}, separators=(",", ":"))


def _kind(urn: str) -> str:
    kind = entity_type(urn)
    return platform_of(urn) if kind == "dataset" else entity(kind)
