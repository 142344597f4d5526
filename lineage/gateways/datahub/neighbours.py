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
# DataHub's graph index gives no result past this position.
WINDOW = 10_000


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
    paged = len(links) < total
    while page and page["relationships"] and len(links) < min(total, WINDOW):
        count = min(PAGE, WINDOW - len(links))
        entities, _ = catalog.entities(queries.NEIGHBOURS, [urn], direction=direction, start=len(links), count=count)
        page = entities[0].get("lineage") if entities else None
        links.extend(page["relationships"] if page else ())
    named = [link["entity"]["urn"] for link in links if link.get("entity")]
    # The rest are restricted from us, or of a type that cannot be asked about.
    usable = [other for other in named if entity_type(other) in ASSET_TYPES]
    found.linked = set(usable)
    # Pages can overlap when the graph changes between them, so only distinct ones count then.
    if (seen := len(found.linked) if paged else len(usable)) < total:
        found.shortfall = f"Only {seen:,} of its {total:,} {direction.lower()} neighbours could be read."
    return found
