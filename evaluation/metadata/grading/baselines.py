"""Two rules of thumb, given the engine's own snapshot and detectors."""

from collections.abc import Iterable

from evaluation.metadata.grading.outcomes import Answer, Blamed
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.walk import Walk, components


def baseline_answers(graph: Graph, ongoing: Iterable[Blamed]) -> dict[str, Answer]:
    """Both blame nothing while the asset looks healthy, and blame the asset itself only if no ancestor is anomalous."""
    anomalies = [anomaly for anomaly in ongoing if anomaly.kind != Kind.USAGE]
    up_to_telemetry = Walk([graph.snapshot.root], lambda urn: () if _has_telemetry(graph, urn) else graph.inputs(urn))
    symptoms = {anomaly.kind for anomaly in anomalies if anomaly.asset in up_to_telemetry}
    if symptoms:
        return _blame(graph, anomalies, symptoms)
    observed = any(_has_telemetry(graph, urn) for urn in up_to_telemetry.visited)
    return dict.fromkeys(("nearest", "deepest"), Answer("healthy" if observed else "inconclusive"))


def _blame(graph: Graph, anomalies: list[Blamed], symptoms: set[Kind]) -> dict[str, Answer]:
    root = graph.snapshot.root
    walk = Walk([root], graph.inputs)
    upstream = [anomaly for anomaly in anomalies if anomaly.asset in walk]
    suspects = [anomaly for anomaly in upstream if anomaly.asset != root] or upstream
    hops = {anomaly.asset: len(list(walk.back_from(anomaly.asset))) for anomaly in suspects}
    depths = _depths(graph)

    def tie_break(anomaly: Blamed) -> tuple[bool, str]:
        return anomaly.kind not in symptoms, anomaly.asset

    nearest = min(suspects, key=lambda suspect: (hops[suspect.asset], tie_break(suspect)))
    deepest = min(suspects, key=lambda suspect: (-depths[suspect.asset], -hops[suspect.asset], tie_break(suspect)))
    return {"nearest": Answer("cause_found", (nearest,)), "deepest": Answer("cause_found", (deepest,))}


def _depths(graph: Graph) -> dict[str, int]:
    """Each asset's depth by its longest path, so that a source is deeper than all it feeds. A cycle is one step."""
    depths: dict[str, int] = {}
    for group in reversed(components([graph.snapshot.root], graph.inputs)):
        depth = max(depths.get(urn, 0) for urn in group)
        for urn in group:
            depths.update({parent: max(depths.get(parent, 0), depth + 1) for parent in graph.inputs(urn)})
        depths.update(dict.fromkeys(group, depth))
    return depths


def _has_telemetry(graph: Graph, urn: str) -> bool:
    asset = graph.assets[urn]
    recorded = any(
        history.runs or history.operations or history.profiles or history.assertions
        for history in graph.histories(asset)
    )
    return recorded and not asset.is_view
