"""One level of lineage for many entities at once."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import msgspec

from lineage.core.errors import CatalogError, CatalogUnavailable
from lineage.core.urns import ASSET_TYPES, entity_type
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.relationships import scroll_neighbours

Direction = Literal["UPSTREAM", "DOWNSTREAM"]

PAGE = 1000
# `lineage` stops at this many edges without a word, and so does the total that it reports.
MOST_EDGES = 5000
# The total counts each neighbour once, and no edge to the entity itself, so a list that was cut off can be shorter.
SCROLL_FROM = MOST_EDGES // 2


class Neighbours(msgspec.Struct):
    urn: str
    linked: set[str] = set()
    siblings: set[str] = set()
    # Why some are missing, if they are.
    shortfall: str = ""


def read_neighbours(catalog: Catalog, urns: Sequence[str], direction: Direction) -> list[Neighbours]:
    return [one for chunk in catalog.each(partial(_read, catalog, direction), chunks(urns)) for one in chunk]


def _read(catalog: Catalog, direction: Direction, urns: Sequence[str]) -> list[Neighbours]:
    entities, failed = catalog.entities(queries.NEIGHBOURS, urns, direction=direction, start=0, count=PAGE)
    by_urn = {entity["urn"]: entity for entity in entities}
    return [_collect(catalog, direction, urn, by_urn.get(urn, {}), failed.get(urn)) for urn in urns]


def _collect(catalog: Catalog, direction: Direction, urn: str, entity: Json, failure: str | None) -> Neighbours:
    found = Neighbours(urn)
    found.siblings = {sibling["urn"] for sibling in (entity.get("siblings") or {}).get("siblings") or () if sibling}
    page = entity.get("lineage")
    if page is None:
        found.shortfall = f"DataHub could not list its lineage: {failure or 'it gave no answer'}"
        return found
    total = page["total"] or 0
    links = list(page["relationships"])
    if total >= SCROLL_FROM:
        try:
            found.linked = _scrolled(catalog, direction, urn, links)
            return found
        # A scroll can fail for ever while GraphQL works, as where the search index cannot open a point in time.
        except (CatalogError, CatalogUnavailable) as error:
            failure = str(error)
    for start in range(PAGE, total, PAGE):
        entities, _ = catalog.entities(queries.NEIGHBOURS, [urn], direction=direction, start=start, count=PAGE)
        links += [link for entity in entities for link in (entity.get("lineage") or {}).get("relationships", ())]
    named = [
        other for link in links if link.get("entity") and entity_type(other := link["entity"]["urn"]) != "restricted"
    ]
    # The query behind an edge is listed as a neighbour too.
    found.linked = {other for other in named if entity_type(other) in ASSET_TYPES}
    # Pages can overlap when the graph changes between them, so only distinct ones count then.
    if (seen := len(set(named)) if total > PAGE else len(named)) < total:
        found.shortfall = f"Only {seen:,} of its {total:,} {direction.lower()} neighbours could be read."
    elif total >= SCROLL_FROM:
        limit = f"DataHub lists at most {MOST_EDGES:,} {direction.lower()} neighbours"
        found.shortfall = f"{limit}, and its relationships could not be read instead. {failure}"
    return found


def _scrolled(catalog: Catalog, direction: Direction, urn: str, first_page: list[Json]) -> set[str]:
    """A scroll has no total, so only what GraphQL listed can show that it ended early."""
    found = scroll_neighbours(catalog, urn, upstream=direction == "UPSTREAM")
    listed = {link["entity"]["urn"] for link in first_page if link.get("entity")}
    lacking = [other for other in listed - found if entity_type(other) in ASSET_TYPES]
    if lacking and len(found) <= catalog.limits.assets_per_walk:
        raise CatalogError(f"They leave out {len(lacking):,} of the neighbours that it lists.")
    return found
