"""Two rules of thumb, given the engine's own snapshot and detectors."""

from collections.abc import Iterable

from evaluation.grading.outcomes import Answer, Blamed
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.walk import Walk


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

    def pick(direction: int) -> Answer:
        best = min(suspects, key=lambda one: (direction * hops[one.asset], one.kind not in symptoms, one.asset))
        return Answer("cause_found", (best,))

    return {"nearest": pick(1), "deepest": pick(-1)}


def _has_telemetry(graph: Graph, urn: str) -> bool:
    asset = graph.assets[urn]
    recorded = any(one.runs or one.operations or one.profiles or one.assertions for one in graph.histories(asset))
    return recorded and not asset.is_view
