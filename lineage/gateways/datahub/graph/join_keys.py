"""The keys by which features are looked up. DataHub links them to a feature table, and not to its features."""

from collections import defaultdict
from collections.abc import Sequence

from lineage.core.snapshot import Edge, Gap
from lineage.core.urns import entity_type
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks

FEATURE_TABLE = "mlFeatureTable"
MAX_FEATURE_TABLES = 100


def read_join_keys(catalog: Catalog, features: Sequence[str]) -> tuple[list[Edge], list[Gap]]:
    """An edge from each key to each feature that shares its table, and the features whose keys are not all known."""
    features_by_table, gaps = _feature_tables(catalog, features)
    edges: list[Edge] = []
    for chunk in chunks(sorted(features_by_table)):
        wanted = {table: {"mlFeatureTableProperties": 0, "status": 0} for table in chunk}
        tables, refused = catalog.permitted_aspects(FEATURE_TABLE, wanted)
        for table in refused:
            gaps += (Gap(feature, "The token may not read its feature table.") for feature in features_by_table[table])
        for table, aspects in tables.items():
            if aspects.get("status", {}).get("value", {}).get("removed"):
                continue
            properties = aspects.get("mlFeatureTableProperties", {}).get("value", {})
            for key in properties.get("mlPrimaryKeys") or ():
                edges += (Edge(key, feature) for feature in features_by_table[table])
    return edges, gaps


def _feature_tables(catalog: Catalog, features: Sequence[str]) -> tuple[dict[str, list[str]], list[Gap]]:
    """By feature table, which of these features it stores."""
    features_by_table: dict[str, list[str]] = defaultdict(list)
    gaps: list[Gap] = []
    for chunk in chunks(features):
        entities, failed = catalog.entities(queries.FEATURE_TABLES, chunk, count=MAX_FEATURE_TABLES)
        gaps += (Gap(urn, f"DataHub could not list its feature tables: {why}") for urn, why in failed.items())
        for feature in entities:
            tables, is_complete = _listed_tables(feature)
            for table in tables:
                features_by_table[table].append(feature["urn"])
            if not is_complete:
                gaps.append(Gap(feature["urn"], "Not all of its feature tables could be read."))
    return features_by_table, gaps


def _listed_tables(feature: Json) -> tuple[list[str], bool]:
    """The feature's tables, and whether those are all of them."""
    page = feature.get("relationships") or {"total": 0, "relationships": []}
    related = [link["entity"]["urn"] for link in page["relationships"] if link.get("entity")]
    has_hidden = any(entity_type(urn) == "restricted" for urn in related)
    is_complete = not has_hidden and (page["total"] or 0) <= MAX_FEATURE_TABLES
    return [urn for urn in related if entity_type(urn) == FEATURE_TABLE], is_complete
