"""Lineage over the graph index, as DataHub's `GraphQueryBaseDAO` and `SiblingGraphService` compute it."""

import zlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from evaluation.sandbox.errors import Unhandled
from evaluation.sandbox.model.registry import lineage_kinds
from evaluation.sandbox.model.release import page_size
from evaluation.sandbox.model.urns import type_of
from evaluation.sandbox.store.graph import Edge, GraphIndex
from evaluation.sandbox.store.primary import PrimaryStore

# One hop is one Elasticsearch query of this size, and `total` counts only what came back.
MAX_EDGES = 5000
MAX_HOPS = 1000
MAX_RELATIONS = 40_000


class Neighbour(msgspec.Struct, frozen=True, gc=False):
    urn: str
    edge: Edge
    degree: int = 1
    # The step before this one; none on the first hop.
    parent: "Neighbour | None" = None

    def path(self, start: str) -> list[str]:
        steps: list[str] = []
        step: Neighbour | None = self
        while step is not None:
            steps += [step.urn] if step.edge.via in (None, step.urn) else [step.urn, step.edge.via or ""]
            step = step.parent
        return [start, *reversed(steps)]


class Page(msgspec.Struct, frozen=True):
    start: int
    count: int
    total: int
    filtered: int
    neighbours: list[Neighbour]


def lineage_edges(graph: GraphIndex, urn: str, *, upstream: bool) -> Iterator[tuple[str, Edge]]:
    for outgoing in (True, False):
        for edge in graph.edges(urn, outgoing=outgoing):
            points_upstream = lineage_kinds(type_of(edge.source)).get((edge.name, type_of(edge.destination)))
            if points_upstream is not None and (points_upstream == outgoing) == upstream:
                yield edge.destination if outgoing else edge.source, edge


def reachable(graph: GraphIndex, urn: str, *, upstream: bool, max_hops: int = MAX_HOPS) -> list[Neighbour]:
    """Impact analysis. It walks through deleted and missing entities, and finds one path to each."""
    neighbours: dict[str, Neighbour] = {}
    visited = {urn}
    level: list[tuple[str, Neighbour | None]] = [(urn, None)]
    for degree in range(1, max_hops + 1):
        previous = level
        level = []
        for current, parent in previous:
            for other, edge in lineage_edges(graph, current, upstream=upstream):
                if other not in visited:
                    visited.add(other)
                    neighbours[other] = Neighbour(other, edge, degree, parent)
                    level.append((other, neighbours[other]))
                    if edge.via is not None:
                        neighbours.setdefault(edge.via, Neighbour(edge.via, edge, degree, parent))
        if len(neighbours) > MAX_RELATIONS:
            raise Unhandled(f"Lineage results exceeded the configured maxRelations limit of {MAX_RELATIONS}.")
        if not level:
            break
    return list(neighbours.values())


class OneHop:
    """Pages are cut first and cleaned afterwards, so a page may be short, or empty, before the last."""

    def __init__(self, graph: GraphIndex, primary: PrimaryStore, *, upstream: bool, ghosts: bool) -> None:
        self._graph = graph
        self._primary = primary
        self._upstream = upstream
        self._ghosts = ghosts

    def separate(self, urn: str, start: int, count: int) -> Page:
        return self._without_ghosts(self._raw(urn, start, page_size(count)))

    def merged(self, urn: str, start: int, count: int, visited: set[str]) -> Page:
        """Adds the siblings' neighbours, hides the siblings themselves, and keeps the primary of each pair."""
        count = page_size(count)
        page = self._raw(urn, start, count)
        if (aspect := self._primary.value(urn, "siblings")) is None:
            return self._without_ghosts(page)
        group = {urn, *aspect["siblings"]}
        page = self._combined(urn, group, page, Page(0, 0, 0, 0, []))
        start = max(0, start - page.total)
        count = max(0, count - len(page.neighbours))
        visited.add(urn)
        for sibling in aspect["siblings"]:
            if sibling not in visited:
                both = self._combined(sibling, group, self.merged(sibling, start, count, visited), page)
                start = max(0, start - both.total)
                count = max(0, count - both.count - page.count)
                page = both
        return self._without_ghosts(page)

    def _raw(self, urn: str, start: int, count: int) -> Page:
        neighbours: dict[str, Neighbour] = {}
        for other, edge in list(lineage_edges(self._graph, urn, upstream=self._upstream))[:MAX_EDGES]:
            if other != urn and other not in neighbours:
                neighbours[other] = Neighbour(other, edge)
                # The query behind an edge is listed as a neighbour too.
                if edge.via is not None:
                    neighbours.setdefault(edge.via, Neighbour(edge.via, edge))
        # The server's order is that of a hash map: steady, and nothing to rely on.
        ordered = sorted(neighbours.values(), key=lambda neighbour: zlib.crc32(neighbour.urn.encode()))
        return Page(start, count, len(ordered), 0, ordered[start : start + count])

    def _combined(self, urn: str, group: set[str], page: Page, earlier: Page) -> Page:
        listed = {neighbour.urn for neighbour in earlier.neighbours}
        new = [
            neighbour
            for neighbour in page.neighbours
            if (neighbour.urn not in group or neighbour.urn == urn) and neighbour.urn not in listed
        ]
        present = listed | {neighbour.urn for neighbour in new}
        kept = [
            neighbour
            for neighbour in new + earlier.neighbours
            if not self._is_hidden_by_sibling(neighbour.urn, present)
        ]
        filtered = len(page.neighbours) + len(earlier.neighbours) - len(kept) + page.filtered + earlier.filtered
        return self._without_ghosts(Page(page.start, len(kept), page.total + earlier.total, filtered, kept))

    def _is_hidden_by_sibling(self, urn: str, present: set[str]) -> bool:
        aspect = self._primary.value(urn, "siblings")
        return aspect is not None and not aspect["primary"] and not present.isdisjoint(aspect["siblings"])

    def _without_ghosts(self, page: Page) -> Page:
        """Ghosts are DataHub's word for entities that are deleted, or that were only ever referred to."""
        if self._ghosts:
            return page
        live = [neighbour for neighbour in page.neighbours if self._primary.is_live(neighbour.urn)]
        return replace(page, neighbours=live, filtered=page.filtered + len(page.neighbours) - len(live))
