"""The SQL that builds a table, now and before. These are stored: add fields only with a default."""

from typing import Literal

from lineage.core.observations import Value

Origin = Literal["catalog", "manifest", "seen", "git"]


class Edit(Value, frozen=True, kw_only=True):
    """One change of a model's SQL. It was made some time from `after` to `at`."""

    # Compiled, as it was before the change. Empty if it could not be had, and `problem` then says why.
    earlier_sql: str
    after: int
    at: int
    origin: Origin
    # A command that shows the change.
    reproduce: str
    commit: str = ""
    subject: str = ""
    # A person; never an ingestion account.
    author: str = ""
    problem: str = ""
    # The URNs of the tables that the earlier SQL read and the present SQL does not, by the lineage of that time.
    former_inputs: tuple[str, ...] = ()


class Definition(Value, frozen=True, kw_only=True):
    asset: str
    # Compiled, and not to be trusted. Empty if there is none, and `problem` then says why.
    sql: str = ""
    origin: Origin = "catalog"
    problem: str = ""
    # Those that led to `sql`, newest first. Then the commits that may have been built since, each with a `problem`.
    edits: tuple[Edit, ...] = ()
    # The SQL is on record from this time on, so `edits` lists every change since. None if only today's SQL is known.
    known_since: int | None = None
