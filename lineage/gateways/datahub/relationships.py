"""All the neighbours of one entity, from the graph's own edges. Slower than `lineage`, but it has no limit."""

from collections.abc import Iterator
from urllib.parse import quote, urlencode

from lineage.core.errors import CatalogError
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json

PAGE = 5000

# The edges that are lineage, as (source's type, relationship, destination's type): is the destination upstream?
LINEAGE = {
    ("dataset", "DownstreamOf", "dataset"): True,
    ("dataJob", "Consumes", "dataset"): True,
    ("dataJob", "Produces", "dataset"): False,
    ("dataJob", "DownstreamOf", "dataJob"): True,
    ("chart", "Consumes", "dataset"): True,
    ("chart", "Consumes", "chart"): True,
    ("dashboard", "Consumes", "dataset"): True,
    ("dashboard", "Contains", "chart"): True,
    ("dashboard", "DashboardContainsDashboard", "dashboard"): True,
    ("mlFeature", "DerivedFrom", "dataset"): True,
    ("mlPrimaryKey", "DerivedFrom", "dataset"): True,
    ("mlModel", "Consumes", "mlFeature"): True,
    ("mlModel", "MemberOf", "mlModelGroup"): False,
    **{
        (model, relationship, run): is_upstream
        for model in ("mlModel", "mlModelGroup")
        for relationship, is_upstream in (("TrainedBy", True), ("UsedBy", False))
        for run in ("dataJob", "dataProcessInstance")
    },
    **{
        ("dataProcessInstance", relationship, data): is_upstream
        for relationship, is_upstream in (("DataProcessInstanceConsumes", True), ("DataProcessInstanceProduces", False))
        for data in ("dataset", "mlModel", "dataProcessInstance")
    },
}


def scroll_neighbours(catalog: Catalog, urn: str, *, upstream: bool) -> set[str]:
    """Stops once it has more than a walk may hold. Raises CatalogError if the edges come without a direction."""
    found = set()
    links = set()
    for edge in _edges(catalog, urn):
        source = edge["source"]["urn"]
        destination = edge["destination"]["urn"]
        points_upstream = LINEAGE.get((entity_type(source), edge["relationshipType"], entity_type(destination)))
        if points_upstream is None or source == destination:
            continue
        parent, child = (destination, source) if points_upstream else (source, destination)
        links.add((source, destination))
        if upstream and child == urn:
            found.add(parent)
        elif not upstream and parent == urn:
            found.add(child)
        if len(found) > catalog.limits.assets_per_walk:
            break
    # With Neo4j as its graph store, DataHub lists every edge in both directions.
    if links and all((destination, source) in links for source, destination in links):
        raise CatalogError("It does not say which way each one points.")
    return found


def _edges(catalog: Catalog, urn: str) -> Iterator[Json]:
    path = f"/openapi/v3/relationship/{entity_type(urn)}/{quote(urn, safe='')}"
    names = sorted({relationship for _, relationship, _ in LINEAGE})
    # DataHub 1.5 and 1.6 have the two directions the wrong way round, so only the edges themselves are trusted.
    for direction in ("INCOMING", "OUTGOING"):
        query = {"relationshipType[]": names, "direction": direction, "count": PAGE, "includeSoftDelete": "true"}
        while True:
            page = catalog.call("GET", f"{path}?{urlencode(query, doseq=True)}", None, dict)
            yield from page.get("results") or ()
            if not page.get("scrollId"):
                break
            query["scrollId"] = page["scrollId"]
