"""All the neighbours of one entity, from the graph's own edges. Slower than `lineage`, but it has no limit."""

from collections.abc import Iterator
from urllib.parse import quote, urlencode

from lineage.core.errors import CatalogError
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json

SCROLL_PAGE = 5000

# The edges that are lineage, as (source's type, relationship, destination's type): is the destination upstream?
POINTS_UPSTREAM = {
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
    neighbours = set()
    links = set()
    for source, destination, points_upstream in _lineage_links(catalog, urn):
        links.add((source, destination))
        # The neighbour is the destination if the edge points the way that we walk, and otherwise the source.
        if points_upstream == upstream and source == urn:
            neighbours.add(destination)
        elif points_upstream != upstream and destination == urn:
            neighbours.add(source)
        if len(neighbours) > catalog.limits.assets_per_walk:
            break
    # With Neo4j as its graph store, DataHub lists every edge in both directions.
    if links and all((destination, source) in links for source, destination in links):
        raise CatalogError("It does not say which way each one points.")
    return neighbours


def _lineage_links(catalog: Catalog, urn: str) -> Iterator[tuple[str, str, bool]]:
    """The source and destination of each edge that is lineage, and whether the destination is upstream."""
    for edge in _scroll_edges(catalog, urn):
        source = edge["source"]["urn"]
        destination = edge["destination"]["urn"]
        points_upstream = POINTS_UPSTREAM.get((entity_type(source), edge["relationshipType"], entity_type(destination)))
        if points_upstream is not None and source != destination:
            yield source, destination, points_upstream


def _scroll_edges(catalog: Catalog, urn: str) -> Iterator[Json]:
    path = f"/openapi/v3/relationship/{entity_type(urn)}/{quote(urn, safe='')}"
    names = sorted({relationship for _, relationship, _ in POINTS_UPSTREAM})
    # DataHub 1.5 and 1.6 have the two directions the wrong way round, so only the edges themselves are trusted.
    for direction in ("INCOMING", "OUTGOING"):
        query = {"relationshipType[]": names, "direction": direction, "count": SCROLL_PAGE, "includeSoftDelete": "true"}
        while True:
            page = catalog.call("GET", f"{path}?{urlencode(query, doseq=True)}", None, dict)
            yield from page.get("results") or ()
            if not page.get("scrollId"):
                break
            query["scrollId"] = page["scrollId"]
