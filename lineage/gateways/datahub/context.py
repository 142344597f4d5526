"""Background on a cause for people to read: its description, and the SQL queries that use it."""

from functools import cache
from typing import Literal

import msgspec

from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json
from lineage.gateways.datahub.mcp import McpDown, McpServer

MAX_QUERIES = 3
MAX_TEXT_LENGTH = 4000

# One server for each process, kept between incidents.
reading_server = cache(McpServer)


class Context(msgspec.Struct, frozen=True):
    asset: str
    description: str
    queries: tuple[str, ...]
    via: Literal["mcp", "sdk"]
    note: str = ""


def read_context(catalog: Catalog, server: McpServer, urn: str) -> Context:
    """Asks the MCP server, and falls back to the SDK if it is down."""
    try:
        entity = server.call("get_entities", urns=[urn])["result"][0]
        if "error" in entity:
            raise McpDown(f"The MCP server could not read it: {entity['error']}")
        listed = server.call("get_dataset_queries", urn=urn, count=MAX_QUERIES)
        return _make_context(urn, entity, listed, "mcp", "")
    except McpDown as down:
        about = {"and": [{"field": "entities", "values": [urn]}]}
        listed = catalog.query(queries.QUERIES, input={"start": 0, "count": MAX_QUERIES, "orFilters": [about]})
        entity = catalog.query(queries.DESCRIPTION, urn=urn)["entity"] or {}
        return _make_context(urn, entity, listed["listQueries"], "sdk", str(down))


def _make_context(urn: str, entity: Json, listed: Json, via: Literal["mcp", "sdk"], note: str) -> Context:
    statements = tuple(sql[:MAX_TEXT_LENGTH] for sql in statements_of(listed))
    return Context(urn, description_of(entity)[:MAX_TEXT_LENGTH], statements, via, note)


def description_of(entity: Json) -> str:
    descriptions = [(entity.get(name) or {}).get("description") for name in ("editableProperties", "properties")]
    return next(filter(None, descriptions), "")


def statements_of(listed: Json) -> list[str]:
    return [query["properties"]["statement"]["value"] for query in listed.get("queries", ()) if query.get("properties")]
