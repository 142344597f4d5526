"""`/openapi/v3/relationship/{type}/{urn}`, as DataHub's `GenericRelationshipController` serves it."""

import base64

import msgspec

from evaluation.sandbox.access import Caller
from evaluation.sandbox.errors import BadArgument
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.release import page_size
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.rest.messages import Request, Response, integer
from evaluation.sandbox.store.catalog import Catalog
from evaluation.sandbox.store.graph import Edge

# Source, destination and relationship: the order in which edges are listed.
Key = tuple[str, str, str]


def scroll(request: Request, urn: str, catalog: Catalog, caller: Caller) -> Response:
    urns.parse(urn)
    caller.require_read([urn])
    keys = _matching_edges(request, urn, catalog)
    if scroll_id := request.parameter("scrollId"):
        last = _last_key(scroll_id)
        keys = [key for key in keys if key > last]
    count = page_size(integer(request.parameter("count") or "10"))
    page = keys[:count]
    results = []
    for source, destination, name in page:
        caller.require_read([source, destination])
        results.append({"relationshipType": name, "source": _node(source), "destination": _node(destination)})
    # A full page has a successor, even if that is empty.
    next_id = base64.b64encode(msgspec.json.encode(page[-1])).decode() if page and len(page) == count else None
    return Response(body={"scrollId": next_id, "results": results})


def _matching_edges(request: Request, urn: str, catalog: Catalog) -> list[Key]:
    direction = (request.parameter("direction") or "OUTGOING").upper()
    if direction not in ("INCOMING", "OUTGOING"):
        raise BadArgument("Direction must be INCOMING or OUTGOING")
    # The controller asks the graph for UNDIRECTED edges, for which the query swaps its two filters.
    edges = catalog.graph.edges(urn, outgoing=direction == "INCOMING")
    names = request.query.get("relationshipType[]", ["*"])
    if names[0] != "*":
        edges = [edge for edge in edges if edge.name in names]
    if not request.flag("includeSoftDelete", default=False):
        edges = [edge for edge in edges if not _touches_removed(catalog, edge)]
    return sorted((edge.source, edge.destination, edge.name) for edge in edges)


def _touches_removed(catalog: Catalog, edge: Edge) -> bool:
    return _is_removed(catalog, edge.source) or _is_removed(catalog, edge.destination)


def _last_key(scroll_id: str) -> Key:
    try:
        return msgspec.json.decode(base64.b64decode(scroll_id, validate=True), type=Key)
    except ValueError as error:
        raise BadArgument("Invalid scrollId") from error


def _is_removed(catalog: Catalog, urn: str) -> bool:
    return bool((catalog.primary.value(urn, "status") or {}).get("removed"))


def _node(urn: str) -> Json:
    return {"entityType": urns.type_of(urn), "urn": urn}
