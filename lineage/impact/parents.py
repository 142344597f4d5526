"""Through which other affected assets the bad data came to each."""

from collections.abc import Sequence, Set

from lineage.core.graph import Graph
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.impact.engine import PASSED_THROUGH


def affected_parents(graph: Graph, affected: Set[str]) -> dict[str, tuple[str, ...]]:
    def parents_behind(urn: str) -> Sequence[str]:
        """Jobs, runs and assets that were never ingested are not held, but they pass the data on."""
        is_never_held = entity_type(urn) in ("dataJob", *PASSED_THROUGH) or graph.assets[urn].presence == "missing"
        return graph.parents(urn) if is_never_held and urn not in affected else ()

    parents_by_asset = {}
    for urn in affected:
        nearest = Walk(graph.parents(urn), parents_behind).visited
        parents = {parent for parent in nearest if parent in affected and parent != urn}
        if entity_type(urn) == "mlModel":
            # It is trained on what the feature store holds, which can lag behind the features' sources.
            parents |= _feature_tables(graph, parents) & affected
        parents_by_asset[urn] = tuple(sorted(parents))
    return parents_by_asset


def _feature_tables(graph: Graph, features: Set[str]) -> set[str]:
    children = (child for feature in features for child in graph.children(feature))
    return {child for child in children if entity_type(child) == "mlFeatureTable"}
