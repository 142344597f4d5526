"""Chooses the assets worth showing, and counts every other behind the nearest of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from heapq import nsmallest
from itertools import chain, islice, pairwise
from typing import NamedTuple

from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.snapshot import Snapshot
from lineage.core.walk import Walk
from lineage.diagnosis.result import Diagnosis
from lineage.impact.result import Consumer, Impact
from lineage.reports.illustration.readings import Readings
from lineage.reports.illustration.result import ROLES, Link, LinkKind, Node, Picture, Role, Side, key_of
from lineage.signals.findings import Findings, plots_of
from lineage.signals.plots import Plot
from lineage.signals.policy import DiagnosisPolicy

MAX_CAUSES = 6
STEPS_AT_EACH_END = 4
# On each side of the paths: how many assets are kept, and how many of those are shown at first.
MAX_NODES_PER_SIDE = 80
SHOWN_AT_FIRST = 6
# A side with no more than this is shown whole.
SHOWN_WHOLE = 9
ANOMALOUS_ROLES = ("cause", "symptom", "path", "rejected")
MAX_LINKS = 400
MAX_PLOTS = 200


class Place(NamedTuple):
    """Where an asset is drawn: `depth` steps from the causes' paths, behind the asset `via`."""

    via: str
    depth: int
    side: Side


def illustrate(snapshot: Snapshot, policy: DiagnosisPolicy, diagnosis: Diagnosis, impact: Impact | None) -> Picture:
    graph = Graph(snapshot)
    readings = Readings(Findings(graph, policy), diagnosis, impact)
    causes = diagnosis.causes[:MAX_CAUSES]
    path_links = [link for cause in causes for link in _path_links(cause.path)]
    on_paths = (urn for link in path_links for urn in (link.upstream, link.downstream))
    core = dict.fromkeys([*(cause.asset for cause in causes), *on_paths, snapshot.root])
    places = _places(graph, core, readings.consumers.values())
    nodes = _nodes(graph, readings, places, core)
    links: dict[tuple[str, str], Link] = {}
    for link in (*path_links, *_links(graph, readings.consumers, places, nodes)):
        links.setdefault((link.upstream, link.downstream), link)
    return Picture(
        root=snapshot.root,
        nodes=tuple(nodes),
        links=tuple(islice(links.values(), MAX_LINKS)),
        plots=_plots(graph, policy, diagnosis, nodes),
        upstream_complete=snapshot.complete,
        downstream_complete=impact.complete if impact else None,
        spared=len(impact.spared) if impact else 0,
    )


def _nodes(graph: Graph, readings: Readings, places: Mapping[str, Place], core: Collection[str]) -> list[Node]:
    """The assets on the paths (`core`), and the most interesting on each side of them."""
    roles = {urn: readings.of(urn).role for urn in places}
    kept = list(core)
    shown = set(core)
    for ranked in _ranked(places, roles, core, list(readings.consumers)):
        kept += ranked[:MAX_NODES_PER_SIDE]
        shown.update(ranked if len(ranked) <= SHOWN_WHOLE else ranked[:SHOWN_AT_FIRST])
    nearest, beyond = _fold(places, roles, set(kept))
    nodes = []
    for urn in kept:
        owned = readings.causes.get(urn) or graph.assets.get(urn) or readings.consumers[urn]
        node = Node(
            urn=urn,
            reading=readings.of(urn),
            owners=owned.owners[:10],
            folded=urn not in shown,
            side=places[urn].side,
            via=nearest.get(places[urn].via, ""),
            depth=places[urn].depth,
            beyond=tuple((side, role, count) for (side, role), count in sorted(beyond[urn].items())),
        )
        nodes.append(node)
    return nodes


def _plots(graph: Graph, policy: DiagnosisPolicy, diagnosis: Diagnosis, nodes: Sequence[Node]) -> dict[str, Plot]:
    cited = dict.fromkeys(chain.from_iterable(_evidence_by_priority(diagnosis, nodes)))
    plots = plots_of(graph, policy, islice(cited, MAX_PLOTS))
    return {key_of(item): plot for item, plot in plots.items()}


def _evidence_by_priority(diagnosis: Diagnosis, nodes: Sequence[Node]) -> Iterator[Sequence[Evidence]]:
    """Only so many plots are drawn, so what a reader sees first comes first."""
    yield from (cause.evidence for cause in diagnosis.causes[:MAX_CAUSES])
    yield diagnosis.evidence
    yield from (node.reading.evidence for node in nodes if not node.folded)
    yield from (cause.evidence[:2] for cause in diagnosis.causes[MAX_CAUSES:])
    yield from (node.reading.evidence for node in nodes if not node.reading.fine)
    yield from (rejected.evidence for rejected in diagnosis.rejected[: MAX_PLOTS // 4])
    yield from (node.reading.evidence for node in nodes)


def _path_links(path: Sequence[str]) -> Iterator[Link]:
    steps = list(enumerate(path))
    if len(steps) > 2 * STEPS_AT_EACH_END + 1:
        del steps[STEPS_AT_EACH_END:-STEPS_AT_EACH_END]
    for (start, upstream), (end, downstream) in pairwise(steps):
        yield Link(upstream, downstream, "path", end - start - 1)


def _places(graph: Graph, core: Iterable[str], consumers: Iterable[Consumer]) -> dict[str, Place]:
    """A forest that grows from the paths. Each asset comes after the one that it hangs from."""
    places = dict.fromkeys(core, Place("", 0, "upstream"))
    walk = Walk(list(places), graph.parents)
    for urn in walk.visited:
        if urn not in places:
            _, via = islice(walk.back_from(urn), 2)
            places[urn] = Place(via, places[via].depth + 1, "upstream")
    for consumer in sorted(consumers, key=lambda consumer: len(consumer.path)):
        if consumer.asset not in places:
            placed = ((steps, urn) for steps, urn in enumerate(reversed(consumer.path)) if urn in places)
            steps, via = next(placed, (len(consumer.path), graph.snapshot.root))
            places[consumer.asset] = Place(via, places[via].depth + steps, "downstream")
    return places


def _ranked(
    places: Mapping[str, Place], roles: Mapping[str, Role], core: Container[str], by_severity: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Upstream, a few anomalies come first, then the paths' own inputs; downstream, the most severe."""

    def interest(urn: str) -> tuple[int, int, int]:
        role = roles[urn]
        depth = places[urn].depth
        if urn in foremost:
            tier = 0
        elif depth == 1:
            tier = 1
        elif role in ANOMALOUS_ROLES:
            tier = 2
        else:
            tier = 3
        return tier, depth, ROLES.index(role)

    upstream = [urn for urn, place in places.items() if place.side == "upstream" and urn not in core]
    anomalous = (urn for urn in upstream if roles[urn] in ANOMALOUS_ROLES)
    foremost = nsmallest(SHOWN_AT_FIRST // 2, anomalous, key=lambda urn: ROLES.index(roles[urn]))
    return sorted(upstream, key=interest), [urn for urn in by_severity if places[urn].side == "downstream"]


def _fold(
    places: Mapping[str, Place], roles: Mapping[str, Role], kept: Container[str]
) -> tuple[dict[str, str], dict[str, Counter[tuple[Side, Role]]]]:
    """The nearest kept asset to each asset, and for each kept asset the counts of those left out behind it."""
    nearest: dict[str, str] = {}
    beyond: dict[str, Counter[tuple[Side, Role]]] = defaultdict(Counter)
    for urn, place in places.items():
        nearest[urn] = urn if urn in kept else nearest[place.via]
        if urn not in kept:
            beyond[nearest[urn]][place.side, roles[urn]] += 1
    return nearest, beyond


def _links(
    graph: Graph, consumers: Mapping[str, Consumer], places: Mapping[str, Place], nodes: Sequence[Node]
) -> Iterator[Link]:
    """Those that tie each node to the paths come before the rest, which may be cut."""
    kept = dict.fromkeys(node.urn for node in nodes)
    for urn in kept:
        yield from _links_towards_paths(urn, consumers.get(urn), places[urn], kept)
    for urn in kept:
        yield from (Link(parent, urn) for parent in graph.parents(urn) if parent in kept and parent != urn)


def _links_towards_paths(urn: str, consumer: Consumer | None, place: Place, kept: Container[str]) -> Iterator[Link]:
    if consumer and len(consumer.path) > 1 and consumer.path[-2] in kept:
        kind: LinkKind = consumer.certainty
        yield Link(consumer.path[-2], urn, kind)
    if place.side == "upstream" and place.via in kept:
        yield Link(urn, place.via)
