"""One recorded state of a table's SQL, wherever it was recorded."""

from typing import Literal

from lineage.core.definitions import Origin
from lineage.core.observations import Value

# Only versions of one source can be compared: a warehouse rewrites a view's SQL, and a query log holds its DDL.
Source = Literal["dbt", "view", "query"]
# The most useful first.
SOURCES: tuple[Source, ...] = ("dbt", "view", "query")
MAX_SQL_LENGTH = 200_000
BRACKETS = (("{{", "}}"), ("{%", "%}"), ("{#", "#}"), ("/*", "*/"))
MAX_UNCLOSED_BRACKETS = 20


class SqlVersion(Value, frozen=True, kw_only=True):
    asset: str
    source: Source
    origin: Origin
    # Compiled. Empty if only the template is on record.
    sql: str = ""
    # dbt's Jinja.
    template: str = ""
    first_seen: int
    last_seen: int
    # A command that shows it.
    reproduce: str = ""
    # Who wrote the record, which is usually an ingestion account.
    actor: str = ""
    # Why it cannot be used, if it cannot.
    problem: str = ""


def why_unusable(sql: str, template: str) -> str:
    """A clause to follow "because". Empty if both texts can be read."""
    if max(len(sql), len(template)) > MAX_SQL_LENGTH:
        return f"its SQL is longer than {MAX_SQL_LENGTH:,} characters"
    if "\0" in sql + template or not (sql + template).strip():
        return "what is on record as its SQL is empty, or is not text"
    # Parsing would take quadratic time, searching the rest of the text for the end of each.
    for text in (sql, template):
        if any(text.rpartition(closing)[2].count(opening) > MAX_UNCLOSED_BRACKETS for opening, closing in BRACKETS):
            return "its SQL has many comments or Jinja tags that are never closed"
    return ""
