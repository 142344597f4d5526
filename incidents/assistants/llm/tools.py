"""The tools of DataHub's MCP server that a model may ask for, and the part of each result that it sees.

The model picks a tool and an asset; every other argument is ours. Properties, profiles and sample values stay out.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.capacities import dialect_of
from lineage.core.urns import column_name, platform_of
from lineage.gateways.datahub.context import description_of, statements_of
from lineage.gateways.datahub.mcp import McpDown, McpServer

MAX_FIELDS = 50
MAX_QUERIES = 3
MAX_TEXT_CHARACTERS = 2000
LITERAL_TYPES = (
    *(exp.Literal, exp.RawString, exp.ByteString, exp.HexString, exp.BitString),
    *(exp.National, exp.UnicodeString, exp.Heredoc, exp.Boolean),
)


class Tool(msgspec.Struct, frozen=True):
    description: str
    read: Callable[[McpServer, str], object]


def _entity(server: McpServer, urn: str) -> object:
    entity = server.call("get_entities", urns=[urn])["result"][0]
    if "error" in entity:
        raise McpDown("The MCP server could not read it.")
    deprecation = entity.get("deprecation") or {}
    return {
        "description": description_of(entity)[:MAX_TEXT_CHARACTERS],
        "deprecated": bool(deprecation.get("deprecated")),
    }


def _fields(server: McpServer, urn: str) -> object:
    return [
        {
            "name": column_name(field["fieldPath"]),
            "type": field.get("nativeDataType"),
            "description": (field.get("editedDescription") or field.get("description") or "")[:MAX_TEXT_CHARACTERS],
        }
        for field in server.call("list_schema_fields", urn=urn, limit=MAX_FIELDS).get("fields", ())
    ]


def _queries(server: McpServer, urn: str) -> object:
    statements = statements_of(server.call("get_dataset_queries", urn=urn, count=MAX_QUERIES))
    return [without_values(sql, dialect_of(platform_of(urn)))[:MAX_TEXT_CHARACTERS] for sql in statements]


def without_values(sql: str, dialect: str | None) -> str:
    """A logged query can hold rows' values, as literals or in comments. One that we cannot parse is left out."""
    try:
        tree = sqlglot.parse_one(sql, dialect=dialect)
        if isinstance(tree, exp.Query | exp.Create | exp.DML) and not tree.find(exp.Command):
            return tree.transform(_masked).sql(comments=False)
    except (SqlglotError, RecursionError):
        pass
    return "(not shown)"


def _masked(node: exp.Expr) -> exp.Expr:
    # Some warehouses take a name in double quotes for a string.
    is_ambiguous = isinstance(node, exp.Column) and not node.table and node.this.args.get("quoted")
    return exp.Placeholder() if isinstance(node, LITERAL_TYPES) or is_ambiguous else node


TOOLS = {
    "get_entities": Tool("The description of an asset, and whether it is deprecated.", _entity),
    "list_schema_fields": Tool("The columns of a table, with their types and descriptions.", _fields),
    "get_dataset_queries": Tool("SQL that reads or writes a table, without its values.", _queries),
}
PARAMETERS = {"type": "object", "properties": {"urn": {"type": "string"}}, "required": ["urn"]}
OFFERED: list[dict[str, Any]] = [
    {"type": "function", "function": {"name": name, "description": tool.description, "parameters": PARAMETERS}}
    for name, tool in TOOLS.items()
]
