"""Resolves what a person typed to one asset: the exact text first, then percent-decoded, then in any letter case."""

import re
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher

import msgspec

from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogForbidden
from lineage.core.snapshot import Asset
from lineage.core.urns import ASSET_TYPES, entity_type, name_of, stored_name
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, Rejected
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.siblings import merge_siblings
from lineage.gateways.datahub.search.spellings import WHAT_TO_TYPE, looks_like_urn, spellings

SEARCHED_TYPES = ["DATASET", "DATA_JOB", "CHART", "DASHBOARD", "MLMODEL", "MLMODEL_GROUP", "MLFEATURE"]
# By default, DataHub leaves out every version of a model or dataset but the latest.
SEARCH_FLAGS = {"skipCache": True, "filterNonLatestVersions": False}
MAX_MATCHES = 200
MAX_LISTED = 10


class Resolved(msgspec.Struct, frozen=True):
    urn: str
    # Empty when the text was the URN itself.
    note: str = ""


def resolve(catalog: Catalog, given: str) -> Resolved:
    """Raises InvalidInput, AssetUnknown or AssetAmbiguous, each saying what to type instead."""
    forms = spellings(given)
    given = given.strip()
    if looks_like_urn(forms[0]):
        urn, folded = _resolve_urn(catalog, given, forms)
    else:
        urn, folded = _resolve_name(catalog, given, forms)
    return Resolved(urn, resolution_note(given, urn, folded=folded))


def resolution_note(given: str, urn: str, *, folded: bool) -> str:
    """The note that tells the user what their text was taken for. `folded` means that letter case was ignored."""
    return "" if urn == given else f"Resolved {given} to {urn}{', ignoring letter case' if folded else ''}."


def search(
    catalog: Catalog,
    query: str,
    filters: Sequence[Json] = (),
    *,
    types: Sequence[str] = SEARCHED_TYPES,
    count: int = MAX_MATCHES,
) -> list[str]:
    """Assets that match the query, and any one of the filters."""
    request: Json = {"types": types, "query": query, "start": 0, "count": count, "searchFlags": SEARCH_FLAGS}
    if filters:
        request["orFilters"] = [{"and": [condition]} for condition in filters]
    results = catalog.query(queries.SEARCH, input=request)["searchAcrossEntities"]["searchResults"]
    urns = [result["entity"]["urn"] for result in results]
    return [urn for urn in urns if entity_type(urn) in ASSET_TYPES]


def _filter(field: str, condition: str, values: Sequence[str]) -> Json:
    return {"field": field, "condition": condition, "values": list(dict.fromkeys(values))}


def _resolve_urn(catalog: Catalog, given: str, urns: list[str]) -> tuple[str, bool]:
    deleted = False
    for urn in urns:
        try:
            presence = read_entities(catalog, [urn])[urn].presence
        except Rejected as error:
            # DataHub has stricter rules for a URN than we check, such as the spelling of its environment.
            if error.status not in (400, 422):
                raise
            continue
        if presence == "restricted":
            raise CatalogForbidden(f"DataHub does not let the token read {urn}. It needs GET_ENTITY_PRIVILEGE.")
        if presence == "present":
            return urn, False
        deleted = deleted or presence == "deleted"
    if matches := search(catalog, "*", [_filter("urn", "IEQUAL", urns)]):
        return _require_one(catalog, given, matches), True
    if deleted:
        raise AssetUnknown(f"{given} was deleted from DataHub. Name the asset that replaced it.")
    raise _unknown_asset_error(catalog, given, name_of(urns[0]))


def name_filters(names: Sequence[str]) -> list[Json]:
    # A task's id is the whole name, or whatever follows one of its dots.
    tasks = [name[dot.end() :] for name in names for dot in re.finditer(r"^|\.(?=.)", name)]
    return [
        *(_filter(field, "IEQUAL", names) for field in ("id", "name", "qualifiedName", "title")),
        _filter("id", "END_WITH", [f".{name}" for name in names]),
        _filter("jobId", "IEQUAL", tasks),
        _filter("customProperties", "IEQUAL", [f"dbt_unique_id={name}" for name in names]),
    ]


def match_names(urns: Sequence[str], names: Sequence[str]) -> tuple[list[str], bool]:
    """The URNs whose name is, or ends in, the first of `names` that matches any; and whether case was ignored."""
    folds: tuple[Callable[[str], str], ...] = (str, str.casefold)
    stored = [(urn, stored_name(urn)) for urn in urns]
    for fold in folds:
        for name in map(fold, names):
            exact = [urn for urn, stored_as in stored if fold(stored_as) == name]
            if matches := exact or [urn for urn, stored_as in stored if fold(stored_as).endswith(f".{name}")]:
                return matches, fold is not str
    return [], False


def _resolve_name(catalog: Catalog, given: str, names: list[str]) -> tuple[str, bool]:
    matches = search(catalog, "*", name_filters(names))
    candidates, folded = match_names(matches, names)
    if candidates:
        return _require_one(catalog, given, candidates), folded
    # What remains matched by dbt id or display name, or is a task of that name in another DAG.
    if candidates := [urn for urn in matches if entity_type(urn) != "dataJob" or "." not in given]:
        return _require_one(catalog, given, candidates), False
    raise _unknown_asset_error(catalog, given, names[0])


def without_semantic_duplicates(assets: Collection[Asset]) -> list[str]:
    """dbt advises naming a semantic model after its table, and the name then means the table."""
    has_table = any(asset.type == "dataset" and not asset.is_semantic for asset in assets)
    return sorted({asset.urn for asset in assets if not (has_table and asset.is_semantic)})


def _require_one(catalog: Catalog, given: str, matches: list[str]) -> str:
    if len(matches) == 1:
        return matches[0]
    assets = without_semantic_duplicates(merge_siblings(read_entities(catalog, matches)).values())
    if len(assets) == 1:
        return assets[0]
    listed = "".join(f"\n  {urn}" for urn in assets[:MAX_LISTED])
    more = f"\n  and {len(assets) - MAX_LISTED} more" if len(assets) > MAX_LISTED else ""
    raise AssetAmbiguous(f"{given} names {len(assets)} assets. Type one of these URNs:{listed}{more}", assets)


def _unknown_asset_error(catalog: Catalog, given: str, name: str) -> AssetUnknown:
    table = name.rpartition(".")[2].casefold()
    # A typo usually spares the start or the end of the name.
    length = max(3, len(table) // 2)
    fragments = [part for part in (table[:length], table[-length:]) if part.strip()]
    filters = [_filter(field, "CONTAIN", fragments) for field in ("id", "jobId")]
    near = search(catalog, "*", filters) if fragments else []

    def likeness(urn: str) -> float:
        return SequenceMatcher(None, table, name_of(urn).rpartition(".")[2].casefold()).ratio()

    best = [urn for urn in sorted(near, key=lambda urn: (-likeness(urn), urn))[:3] if likeness(urn) > 0.6]
    hint = " Did you mean:" + "".join(f"\n  {urn}" for urn in best) if best else ""
    return AssetUnknown(f"DataHub has no asset {given}. {WHAT_TO_TYPE}{hint}")
