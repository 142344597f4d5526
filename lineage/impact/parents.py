"""Through which other affected assets the bad data came to each."""

from collections.abc import Sequence, Set

from lineage.core.graph import Graph
from lineage.core.urns import entity_type
from lineage.core.walk import Walk
from lineage.impact.engine import PASSED_THROUGH


def affected_parents(graph: Graph, affected: Set[str]) -> dict[str, tuple[str, ...]]:
    def beyond(urn: str) -> Sequence[str]:
        """What is never held still hands the data on."""
        unseen = entity_type(urn) in ("dataJob", *PASSED_THROUGH) or graph.assets[urn].presence == "missing"
        return graph.parents(urn) if unseen and urn not in affected else ()

    found = {}
    for urn in affected:
        parents = {one for one in Walk(graph.parents(urn), beyond).visited if one in affected and one != urn}
        if entity_type(urn) == "mlModel":
            # It is trained on what the feature store holds, which can lag behind the features' sources.
            stores = (one for feature in parents for one in graph.children(feature))
            parents |= {one for one in stores if entity_type(one) == "mlFeatureTable" and one in affected}
        found[urn] = tuple(sorted(parents))
    return found
