"""One recorded state of a table's SQL, wherever it was recorded."""

from typing import Literal

from lineage.core.definitions import Origin
from lineage.core.observations import Value

# Only versions of one source can be compared: a warehouse rewrites a view's SQL, and a query log holds its DDL.
Source = Literal["dbt", "view", "query"]
# The most useful first.
SOURCES: tuple[Source, ...] = ("dbt", "view", "query")
LONGEST_SQL = 200_000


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
    # Why it is of no use.
    problem: str = ""
