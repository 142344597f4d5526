"""Suggests assets for part of a name. Siblings count as one asset."""

import re
from collections.abc import Sequence

from lineage.core.name_matching import closest
from lineage.core.snapshot import Asset
from lineage.core.urns import encode_name
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.siblings import merge_siblings
from lineage.gateways.datahub.search.resolve import name_filters, search
from lineage.gateways.datahub.search.spellings import looks_like_urn, spellings

MAX_CANDIDATES = 50


def suggest(catalog: Catalog, text: str, most: int) -> list[Asset]:
    forms = spellings(text)
    if looks_like_urn(forms[0]):
        return with_siblings(catalog, forms)
    # DataHub ranks whole words, and only a filter finds part of one. Punctuation would be read as operators.
    # A key has its brackets and commas encoded, and a name or a title does not.
    parts = list(dict.fromkeys([encode_name(text), "_".join(encode_name(text).split()), text]))
    contains_filters = [
        {"field": field, "condition": "CONTAIN", "values": parts} for field in ("id", "jobId", "name", "title")
    ]
    words = " ".join(re.findall(r"\w+", text))[:200]
    searches = [("*", name_filters(forms)), ("*", contains_filters)]
    if words:
        searches.append((words, []))
    named, containing, *by_words = catalog.map_concurrently(
        lambda terms: search(catalog, *terms, count=MAX_CANDIDATES), searches
    )
    # Words also match descriptions and columns, so those results are used only if no name matches.
    candidates = [*named, *containing] or [urn for urns in by_words for urn in urns]
    # Twice as many, since each may turn out to be another's sibling.
    return with_siblings(catalog, closest(candidates, text)[: 2 * most])[:most]


def with_siblings(catalog: Catalog, urns: Sequence[str]) -> list[Asset]:
    """Those that exist, in the order given."""
    entities = read_entities(catalog, urns)
    entities |= read_entities(
        catalog, {twin for entity in entities.values() for twin in entity.twins} - entities.keys()
    )
    merged = merge_siblings(entities)
    distinct = {merged[urn].urn: merged[urn] for urn in urns}
    return [asset for asset in distinct.values() if asset.presence == "present"]
