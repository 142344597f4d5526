"""What people would want to know about a cause, beyond the verdict: what it is for, and the SQL that touches it."""

from functools import cache
from typing import Literal

import msgspec

from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json
from lineage.gateways.datahub.mcp import McpDown, McpServer

MOST_QUERIES = 3
LONGEST = 4000

# One server for each process, kept between incidents.
reading_server = cache(McpServer)


class Context(msgspec.Struct, frozen=True):
    asset: str
    description: str
    queries: tuple[str, ...]
    via: Literal["mcp", "sdk"]
    note: str = ""


def read_context(catalog: Catalog, server: McpServer, urn: str) -> Context:
    try:
        entity = server.call("get_entities", urns=[urn])["result"][0]
        if "error" in entity:
            raise McpDown(f"The MCP server could not read it: {entity['error']}")
        listed = server.call("get_dataset_queries", urn=urn, count=MOST_QUERIES)
        return _context(urn, entity, listed, "mcp", "")
    except McpDown as down:
        about = {"and": [{"field": "entities", "values": [urn]}]}
        listed = catalog.query(queries.QUERIES, input={"start": 0, "count": MOST_QUERIES, "orFilters": [about]})
        entity = catalog.query(queries.DESCRIPTION, urn=urn)["entity"] or {}
        return _context(urn, entity, listed["listQueries"], "sdk", str(down))


def _context(urn: str, entity: Json, listed: Json, via: Literal["mcp", "sdk"], note: str) -> Context:
    statements = tuple(sql[:LONGEST] for sql in statements_of(listed))
    return Context(urn, description_of(entity)[:LONGEST], statements, via, note)


def description_of(entity: Json) -> str:
    descriptions = [(entity.get(name) or {}).get("description") for name in ("editableProperties", "properties")]
    return next(filter(None, descriptions), "")


def statements_of(listed: Json) -> list[str]:
    return [query["properties"]["statement"]["value"] for query in listed.get("queries", ()) if query.get("properties")]
