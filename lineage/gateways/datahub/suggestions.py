"""The assets that part of a name may mean, with siblings as one."""

import re
from collections.abc import Sequence

from lineage.core.likeness import closest
from lineage.core.snapshot import Asset
from lineage.core.urns import encode_name
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.resolve import name_filters, search
from lineage.gateways.datahub.siblings import merge_siblings
from lineage.gateways.datahub.spellings import looks_like_urn, spellings

CANDIDATES = 50


def suggest(catalog: Catalog, text: str, most: int) -> list[Asset]:
    forms = spellings(text)
    if looks_like_urn(forms[0]):
        return with_siblings(catalog, forms)
    # DataHub ranks whole words, and only a filter finds part of one. Punctuation would be read as operators.
    # A key has its brackets and commas encoded, and a name or a title does not.
    parts = list(dict.fromkeys([encode_name(text), "_".join(encode_name(text).split()), text]))
    inside = [{"field": field, "condition": "CONTAIN", "values": parts} for field in ("id", "jobId", "name", "title")]
    words = " ".join(re.findall(r"\w+", text))[:200]
    asked = [("*", name_filters(forms)), ("*", inside), *([(words, [])] if words else [])]
    named, containing, *worded = catalog.each(lambda one: search(catalog, *one, count=CANDIDATES), asked)
    # Words are found in descriptions and columns too, which is noise beside a name that fits.
    found = [*named, *containing] or [urn for urns in worded for urn in urns]
    # Twice as many, since each may turn out to be another's sibling.
    return with_siblings(catalog, closest(found, text)[: 2 * most])[:most]


def with_siblings(catalog: Catalog, urns: Sequence[str]) -> list[Asset]:
    """Those that exist, in the order given."""
    entities = read_entities(catalog, urns)
    entities |= read_entities(catalog, {twin for one in entities.values() for twin in one.twins} - entities.keys())
    merged = merge_siblings(entities)
    return [asset for asset in {merged[urn].urn: merged[urn] for urn in urns}.values() if asset.presence == "present"]
