"""One level of lineage for many entities at once."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import msgspec

from lineage.core.urns import ASSET_TYPES, entity_type
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks

Direction = Literal["UPSTREAM", "DOWNSTREAM"]

PAGE = 1000
# DataHub stops here without a word, and so does the total that it reports.
MOST_LISTED = 5000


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
    total, links = page["total"] or 0, list(page["relationships"])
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
    elif total >= MOST_LISTED:
        found.shortfall = f"DataHub lists at most {MOST_LISTED:,} {direction.lower()} neighbours, and it may have more."
    return found
