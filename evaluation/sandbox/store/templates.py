"""DataHub's patch templates: for each aspect, what its lists are keyed by and what a first patch starts from."""

from typing import Any

from evaluation.sandbox.errors import Unhandled
from evaluation.sandbox.model.values import Json

EDGE = ["destinationUrn"]
# An empty list of keys means a list of strings, each its own key.
KEYS: dict[str, dict[str, list[str]]] = {
    "chartInfo": {"inputEdges": EDGE, "inputs": []},
    "dashboardInfo": {"chartEdges": EDGE, "datasetEdges": EDGE, "dashboards": EDGE, "datasets": [], "charts": []},
    "dataFlowInfo": {},
    "dataJobInfo": {},
    "dataJobInputOutput": {
        "inputDatajobEdges": EDGE,
        "inputDatasetEdges": EDGE,
        "outputDatasetEdges": EDGE,
        "inputDatasetFields": [],
        "outputDatasetFields": [],
    },
    "dataProductProperties": {"assets": EDGE},
    "datasetProperties": {"tags": []},
    "documentation": {"documentations": ["attribution␟source"]},
    "domains": {"domains": []},
    "editableContainerProperties": {},
    "editableDatasetProperties": {},
    "editableMlModelGroupProperties": {},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": ["fieldPath"]},
    "globalTags": {"tags": ["tag"]},
    "glossaryTerms": {"terms": ["urn"]},
    "ownership": {"owners": ["owner", "type"]},
    "siblings": {"siblings": []},
    "structuredProperties": {"properties": ["propertyUrn"]},
    "upstreamLineage": {"upstreams": ["dataset"]},
}
NONE = "NONE"


def default(aspect: str, stamp: Json) -> Json:
    untitled = {"title": "", "description": "", "lastModified": {"created": stamp, "lastModified": stamp}}
    extras: dict[str, Json] = {
        "chartInfo": untitled,
        "dashboardInfo": untitled,
        "dataFlowInfo": {"customProperties": {}},
        "dataJobInfo": {"customProperties": {}},
        "dataJobInputOutput": {"inputDatajobs": [], "inputDatasets": [], "outputDatasets": []},
        "datasetProperties": {"customProperties": {}},
        "editableSchemaMetadata": {"created": stamp, "lastModified": stamp},
        "glossaryTerms": {"auditStamp": stamp},
        "ownership": {"lastModified": stamp},
        "siblings": {"primary": False},
    }
    return {**{field: [] for field in KEYS.get(aspect, ())}, **extras.get(aspect, {})}


def column_tree(mappings: list[Json]) -> Json:
    """Column lineage, keyed by operation, downstream column, query and upstream column."""
    tree: Json = {}
    for mapping in mappings:
        if len(mapping.get("downstreams", ())) != 1:
            raise Unhandled("Patching not supported on fine grained lineages with not exactly one downstream.")
        node = tree
        for key in (mapping.get("transformOperation", NONE), mapping["downstreams"][0], mapping.get("query", NONE)):
            node = node.setdefault(key, {})
        kept = {key: mapping[key] for key in ("confidenceScore", "upstreamType", "downstreamType") if key in mapping}
        node.update({upstream: dict(kept) for upstream in mapping.get("upstreams", ())})
    return tree


def column_list(tree: Any) -> list[Json]:
    if isinstance(tree, list):
        return tree
    mappings = []
    for operation, downstreams in tree.items():
        for downstream, by_query in downstreams.items():
            for query, upstreams in by_query.items():
                if upstreams:
                    mappings.append(_mapping(operation, downstream, query, upstreams))
    return mappings


def _mapping(operation: str, downstream: str, query: str, upstreams: Json) -> Json:
    mapping: Json = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    for details in upstreams.values():
        mapping.update(details)
    mapping.update(
        upstreams=list(upstreams),
        downstreams=[downstream],
        transformOperation=operation,
        confidenceScore=min(1.0, *(details.get("confidenceScore", 1.0) for details in upstreams.values())),
    )
    return mapping if query in ("", NONE) else {**mapping, "query": query}
