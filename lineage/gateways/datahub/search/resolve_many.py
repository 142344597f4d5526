"""Resolves hundreds of names in a few requests. Names that a batch cannot settle go to `resolve`, one by one."""

from collections.abc import Collection, Sequence
from itertools import chain

from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogForbidden, InvalidInput, LineageError
from lineage.core.snapshot import Asset
from lineage.gateways.datahub.client import Catalog, Rejected, chunks
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.siblings import merge_siblings
from lineage.gateways.datahub.search.resolve import (
    match_names,
    name_filters,
    resolve,
    search,
    without_semantic_duplicates,
)
from lineage.gateways.datahub.search.spellings import looks_like_urn, spellings

NAMES_PER_SEARCH = 100
MAX_MATCHES = 2000


def resolve_many(catalog: Catalog, names: Collection[str]) -> dict[str, str | LineageError]:
    """Each name's URN, or what is wrong with it. Raises when the catalog itself is at fault."""
    results: dict[str, str | LineageError] = {}
    forms = {}
    for name in names:
        try:
            forms[name] = spellings(name)
        except InvalidInput as error:
            results[name] = error
    if len(forms) > 1:
        results |= _resolve_in_batches(catalog, forms)
    for name in forms:
        if name in results:
            continue
        try:
            results[name] = resolve(catalog, name).urn
        except (AssetUnknown, AssetAmbiguous, CatalogForbidden) as error:
            results[name] = error
    return results


def _resolve_in_batches(catalog: Catalog, forms: dict[str, list[str]]) -> dict[str, str]:
    """`forms` has each name's spellings. Names without exactly one match are left out."""
    urns = {name: options[0] for name, options in forms.items() if looks_like_urn(options[0])}
    resolved = _resolve_urns(catalog, urns)
    for chunk in chunks([name for name in forms if name not in urns], NAMES_PER_SEARCH):
        resolved |= _resolve_names(catalog, {name: forms[name] for name in chunk})
    return resolved


def _resolve_urns(catalog: Catalog, urns: dict[str, str]) -> dict[str, str]:
    try:
        entities = read_entities(catalog, set(urns.values()))
    except Rejected:
        # DataHub refuses a whole batch for one URN that breaks its rules.
        return {}
    return {name: urn for name, urn in urns.items() if entities[urn].presence == "present"}


def _resolve_names(catalog: Catalog, forms: dict[str, Sequence[str]]) -> dict[str, str]:
    all_forms = list(chain.from_iterable(forms.values()))
    matches = search(catalog, "*", name_filters(all_forms), count=MAX_MATCHES)
    if len(matches) >= MAX_MATCHES:
        return {}
    candidates = {name: match_names(matches, options)[0] for name, options in forms.items()}
    # Several candidates for one name may be siblings, and so one asset.
    ambiguous = {urn for urns in candidates.values() if len(urns) > 1 for urn in urns}
    assets = merge_siblings(read_entities(catalog, ambiguous))
    resolved = {}
    for name, urns in candidates.items():
        distinct = without_semantic_duplicates([assets.get(urn) or Asset(urn) for urn in urns])
        if len(distinct) == 1:
            resolved[name] = distinct[0]
    return resolved
