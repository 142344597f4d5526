"""The graph index: an edge for every URN under a `Relationship` annotation, whether or not its target exists."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from evaluation.sandbox.model import urns
from evaluation.sandbox.model.registry import AspectSpec, Relationship
from evaluation.sandbox.model.values import Json, values_at
from evaluation.sandbox.store.rows import Row

COLUMN_ASPECTS = frozenset(("upstreamLineage", "dataJobInputOutput", "inputFields"))
# Source, relationship, destination, and for a column edge the entity that declared it.
EdgeKey = tuple[str, str, str, str | None]


class Edge(msgspec.Struct, frozen=True, gc=False):
    source: str
    name: str
    destination: str
    via: str | None = None
    created_on: int | None = None
    created_actor: str | None = None
    updated_on: int | None = None
    updated_actor: str | None = None
    is_manual: bool = False


class EdgeSet:
    def __init__(self) -> None:
        self.outgoing: dict[str, dict[EdgeKey, Edge]] = {}
        self.incoming: dict[str, dict[EdgeKey, Edge]] = {}
        self._declared: dict[tuple[str, str], list[EdgeKey]] = {}

    def replace(self, urn: str, aspect: str, edges: Iterable[Edge], owner: str | None = None) -> None:
        new = {(edge.source, edge.name, edge.destination, owner): edge for edge in edges}
        for key in self._declared.pop((urn, aspect), ()):
            if key not in new:
                self._remove(key)
        for key, edge in new.items():
            self.outgoing.setdefault(edge.source, {})[key] = edge
            self.incoming.setdefault(edge.destination, {})[key] = edge
        if new:
            self._declared[urn, aspect] = list(new)

    def remove_node(self, urn: str) -> None:
        for key in [*self.outgoing.get(urn, ()), *self.incoming.get(urn, ())]:
            self._remove(key)

    def _remove(self, key: EdgeKey) -> None:
        self.outgoing.get(key[0], {}).pop(key, None)
        self.incoming.get(key[2], {}).pop(key, None)


class GraphIndex:
    def __init__(self) -> None:
        self._entities = EdgeSet()
        # Column edges outnumber the rest and are seldom asked for, so they are built on first use.
        self._columns = EdgeSet()
        self._unread: dict[tuple[str, str], Json] = {}

    def put(self, urn: str, aspect: AspectSpec, row: Row | None) -> None:
        if aspect.relationships:
            self._entities.replace(urn, aspect.name, _annotated_edges(urn, aspect, row) if row else ())
        if aspect.name in COLUMN_ASPECTS:
            self._unread[urn, aspect.name] = row.value if row else {}

    def remove_node(self, urn: str) -> None:
        """Edges that other entities declare go too, although their aspects still name this one."""
        self._entities.remove_node(urn)

    def edges(self, urn: str, *, outgoing: bool) -> list[Edge]:
        sets = [self._entities]
        if urns.type_of(urn) == "schemaField":
            for (owner, aspect), value in self._unread.items():
                self._columns.replace(owner, aspect, _column_edges(owner, aspect, value), owner)
            self._unread.clear()
            sets.append(self._columns)
        edges: list[Edge] = []
        for edge_set in sets:
            by_urn = edge_set.outgoing if outgoing else edge_set.incoming
            edges += by_urn.get(urn, {}).values()
        return edges


def _annotated_edges(urn: str, aspect: AspectSpec, row: Row) -> Iterator[Edge]:
    observed = row.system["lastObserved"]
    for relationship in aspect.relationships:
        if relationship.path[0] not in row.value:
            continue
        destinations = values_at(row.value, relationship.path)
        details = _edge_details(relationship, row.value, len(destinations))
        for index, destination in enumerate(destinations):
            detail = {name: values[index] for name, values in details.items()}
            yield Edge(
                source=urn,
                name=relationship.name,
                destination=destination,
                via=detail.get("via"),
                created_on=detail.get("createdOn") or observed,
                created_actor=detail.get("createdActor", row.created.actor),
                updated_on=detail.get("updatedOn") or observed,
                updated_actor=detail.get("updatedActor") if "createdActor" in detail else row.created.actor,
                is_manual="properties" in detail and detail["properties"].get("source") == "UI",
            )


def _edge_details(relationship: Relationship, value: Json, edge_count: int) -> dict[str, list[Any]]:
    """DataHub pairs details with edges by position, and so uses a detail only if every edge has it."""
    details = {name: values_at(value, path) for name, path in relationship.details.items()}
    return {name: values for name, values in details.items() if len(values) == edge_count}


def _column_edges(urn: str, aspect: str, value: Json) -> Iterator[Edge]:
    if aspect == "inputFields":
        for field in value.get("fields", ()):
            if "schemaField" in field:
                source = urns.field_urn(urn, field["schemaField"]["fieldPath"])
                yield Edge(source, "DownstreamOf", field["schemaFieldUrn"])
    for mapping in value.get("fineGrainedLineages", ()):
        # DataHub stops at the first mapping that lacks a side, and loses those after it.
        if "upstreams" not in mapping or "downstreams" not in mapping:
            break
        via = urn if aspect == "dataJobInputOutput" else mapping.get("query")
        for downstream in mapping["downstreams"]:
            for upstream in mapping["upstreams"]:
                yield Edge(downstream, "DownstreamOf", upstream, via)
