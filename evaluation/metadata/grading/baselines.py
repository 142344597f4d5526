"""Two rules of thumb, given the engine's own snapshot and detectors."""

from collections.abc import Iterable

from evaluation.metadata.grading.outcomes import Answer, Blamed
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.walk import Walk, components


def baseline_answers(graph: Graph, ongoing: Iterable[Blamed]) -> dict[str, Answer]:
    """Both blame nothing while the asset looks healthy, and blame the asset itself only if no ancestor is anomalous."""
    root = graph.snapshot.root
    anomalies = [anomaly for anomaly in ongoing if anomaly.kind != Kind.USAGE]
    front = Walk([root], lambda urn: () if _has_telemetry(graph, urn) else graph.inputs(urn))
    symptoms = {anomaly.kind for anomaly in anomalies if anomaly.asset in front}
    if not symptoms:
        observed = any(_has_telemetry(graph, urn) for urn in front.visited)
        return dict.fromkeys(("nearest", "deepest"), Answer("healthy" if observed else "inconclusive"))
    walk = Walk([root], graph.inputs)
    upstream = [anomaly for anomaly in anomalies if anomaly.asset in walk]
    suspects = [anomaly for anomaly in upstream if anomaly.asset != root] or upstream
    hops = {anomaly.asset: len(list(walk.back_from(anomaly.asset))) for anomaly in suspects}

    depths = _depths(graph)

    def tie(anomaly: Blamed) -> tuple[bool, str]:
        return anomaly.kind not in symptoms, anomaly.asset

    nearest = min(suspects, key=lambda one: (hops[one.asset], tie(one)))
    deepest = min(suspects, key=lambda one: (-depths[one.asset], -hops[one.asset], tie(one)))
    return {"nearest": Answer("cause_found", (nearest,)), "deepest": Answer("cause_found", (deepest,))}


def _depths(graph: Graph) -> dict[str, int]:
    """By the longest path, so that a shortcut does not rank a source below its own victims. A loop is one step."""
    depths: dict[str, int] = {}
    for group in reversed(components([graph.snapshot.root], graph.inputs)):
        depth = max(depths.get(urn, 0) for urn in group)
        for urn in group:
            depths.update({parent: max(depths.get(parent, 0), depth + 1) for parent in graph.inputs(urn)})
        depths.update(dict.fromkeys(group, depth))
    return depths


def _has_telemetry(graph: Graph, urn: str) -> bool:
    asset = graph.assets[urn]
    recorded = any(one.runs or one.operations or one.profiles or one.assertions for one in graph.histories(asset))
    return recorded and not asset.is_view
