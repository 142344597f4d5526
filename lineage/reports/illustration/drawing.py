"""Chooses the assets worth showing, and counts every other behind the nearest of them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from heapq import nsmallest
from itertools import islice, pairwise
from typing import NamedTuple

from lineage.core.graph import Graph
from lineage.core.snapshot import Snapshot
from lineage.core.walk import Walk
from lineage.diagnosis.result import Diagnosis
from lineage.impact.result import Consumer, Impact
from lineage.reports.illustration.readings import Readings
from lineage.reports.illustration.result import ROLES, Link, LinkKind, Node, Picture, Role, Side, key_of
from lineage.signals.findings import Findings, plots_of
from lineage.signals.policy import DiagnosisPolicy

MOST_CAUSES = 6
PATH_END = 4
# On each side of the paths: how many assets are kept, and how many of those are shown at first.
KEPT = 80
SHOWN = 6
# A side with no more than this is shown whole.
FEW = 9
ANOMALOUS = ("cause", "symptom", "path", "rejected")
MOST_LINKS = 400
MOST_PLOTS = 200


class Place(NamedTuple):
    via: str
    depth: int
    side: Side


def illustrate(snapshot: Snapshot, policy: DiagnosisPolicy, diagnosis: Diagnosis, impact: Impact | None) -> Picture:
    graph = Graph(snapshot)
    readings = Readings(Findings(graph, policy), diagnosis, impact)
    paths = [link for cause in diagnosis.causes[:MOST_CAUSES] for link in _path(cause.path)]
    ends = (urn for link in paths for urn in (link.upstream, link.downstream))
    core = dict.fromkeys([*(cause.asset for cause in diagnosis.causes[:MOST_CAUSES]), *ends, snapshot.root])
    places = _places(graph, core, readings.consumers.values())
    roles = {urn: readings.of(urn).role for urn in places}
    kept = list(core)
    shown = set(core)
    for ranked in _ranked(places, roles, core, list(readings.consumers)):
        kept += ranked[:KEPT]
        shown.update(ranked if len(ranked) <= FEW else ranked[:SHOWN])
    nearest, beyond = _fold(places, roles, set(kept))
    nodes = [
        Node(
            urn=urn,
            reading=readings.of(urn),
            owners=(readings.causes.get(urn) or graph.assets.get(urn) or readings.consumers[urn]).owners[:10],
            folded=urn not in shown,
            side=places[urn].side,
            via=nearest.get(places[urn].via, ""),
            depth=places[urn].depth,
            beyond=tuple((side, role, count) for (side, role), count in sorted(beyond[urn].items())),
        )
        for urn in kept
    ]
    cited = [
        *(item for cause in diagnosis.causes[:MOST_CAUSES] for item in cause.evidence),
        *diagnosis.evidence,
        *(item for node in nodes if not node.folded for item in node.reading.evidence),
        *(item for cause in diagnosis.causes[MOST_CAUSES:] for item in cause.evidence[:2]),
        *(item for node in nodes for item in node.reading.evidence if not node.reading.fine),
        *(item for one in diagnosis.rejected[: MOST_PLOTS // 4] for item in one.evidence),
        *(item for node in nodes for item in node.reading.evidence),
    ]
    plots = plots_of(graph, policy, islice(dict.fromkeys(cited), MOST_PLOTS))
    links: dict[tuple[str, str], Link] = {}
    for link in (*paths, *_links(graph, readings.consumers, places, dict.fromkeys(kept))):
        links.setdefault((link.upstream, link.downstream), link)
    return Picture(
        root=snapshot.root,
        nodes=tuple(nodes),
        links=tuple(islice(links.values(), MOST_LINKS)),
        plots={key_of(item): plot for item, plot in plots.items()},
        upstream_complete=snapshot.complete,
        downstream_complete=impact.complete if impact else None,
        spared=len(impact.spared) if impact else 0,
    )


def _path(path: Sequence[str]) -> Iterator[Link]:
    steps = list(enumerate(path))
    if len(steps) > 2 * PATH_END + 1:
        del steps[PATH_END:-PATH_END]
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
    for consumer in sorted(consumers, key=lambda one: len(one.path)):
        if consumer.asset not in places:
            known = ((steps, urn) for steps, urn in enumerate(reversed(consumer.path)) if urn in places)
            steps, via = next(known, (len(consumer.path), graph.snapshot.root))
            places[consumer.asset] = Place(via, places[via].depth + steps, "downstream")
    return places


def _ranked(
    places: Mapping[str, Place], roles: Mapping[str, Role], core: Container[str], by_severity: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Upstream, a few anomalies come first, then the paths' own inputs; downstream, the most severe."""

    def interest(urn: str) -> tuple[int, int, int]:
        role = roles[urn]
        depth = places[urn].depth
        tier = 0 if urn in foremost else 1 if depth == 1 else 2 if role in ANOMALOUS else 3
        return tier, depth, ROLES.index(role)

    upstream = [urn for urn, place in places.items() if place.side == "upstream" and urn not in core]
    anomalous = (urn for urn in upstream if roles[urn] in ANOMALOUS)
    foremost = nsmallest(SHOWN // 2, anomalous, key=lambda urn: ROLES.index(roles[urn]))
    return sorted(upstream, key=interest), [urn for urn in by_severity if places[urn].side == "downstream"]


def _fold(
    places: Mapping[str, Place], roles: Mapping[str, Role], kept: Container[str]
) -> tuple[dict[str, str], dict[str, Counter[tuple[Side, Role]]]]:
    nearest: dict[str, str] = {}
    beyond: dict[str, Counter[tuple[Side, Role]]] = defaultdict(Counter)
    for urn, place in places.items():
        nearest[urn] = urn if urn in kept else nearest[place.via]
        if urn not in kept:
            beyond[nearest[urn]][place.side, roles[urn]] += 1
    return nearest, beyond


def _links(
    graph: Graph, consumers: Mapping[str, Consumer], places: Mapping[str, Place], kept: Mapping[str, None]
) -> Iterator[Link]:
    """Those that hold the forest together come before the rest, which may be cut."""
    for urn in kept:
        consumer = consumers.get(urn)
        place = places[urn]
        if consumer and len(consumer.path) > 1 and consumer.path[-2] in kept:
            kind: LinkKind = consumer.certainty
            yield Link(consumer.path[-2], urn, kind)
        if place.side == "upstream" and place.via in kept:
            yield Link(urn, place.via)
    for urn in kept:
        yield from (Link(parent, urn) for parent in graph.parents(urn) if parent in kept and parent != urn)
