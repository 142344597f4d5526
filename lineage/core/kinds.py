"""The kinds of signal. The order is the one in which a fault tends to show, and breaks ties."""

from enum import StrEnum


class Kind(StrEnum):
    SCHEMA_CHANGE = "schema_change"
    JOB_FAILED = "job_failed"
    FRESHNESS = "freshness"
    VOLUME = "volume"
    NULL_RATE = "null_rate"
    DISTRIBUTION = "distribution"
    ASSERTION_FAILED = "assertion_failed"
    USAGE = "usage"
    # Only an investigation of the rows and the SQL finds these.
    DUPLICATES = "duplicates"
    MISSING_ROWS = "missing_rows"
    NEW_VALUE = "new_value"
    JOIN_MISMATCH = "join_mismatch"
    TIME_SHIFT = "time_shift"
    SQL_CHANGE = "sql_change"
    NOT_REBUILT = "not_rebuilt"

    @property
    def rank(self) -> int:
        return RANKS[self]

    @property
    def label(self) -> str:
        return LABELS[self]


RANKS = {kind: rank for rank, kind in enumerate(Kind)}
# The kinds that the catalog's records and probes can show.
SIGNAL_KINDS = tuple(kind for kind in Kind if RANKS[kind] <= RANKS[Kind.USAGE])
LABELS = {
    Kind.SCHEMA_CHANGE: "schema change",
    Kind.JOB_FAILED: "failed run",
    Kind.FRESHNESS: "stale data",
    Kind.VOLUME: "unusual row count",
    Kind.NULL_RATE: "jump in nulls",
    Kind.DISTRIBUTION: "shift in values",
    Kind.ASSERTION_FAILED: "failed check",
    Kind.USAGE: "change in usage",
    Kind.DUPLICATES: "duplicate rows",
    Kind.MISSING_ROWS: "missing rows",
    Kind.NEW_VALUE: "new value",
    Kind.JOIN_MISMATCH: "unmatched keys",
    Kind.TIME_SHIFT: "shift in times",
    Kind.SQL_CHANGE: "change of SQL",
    Kind.NOT_REBUILT: "missed rebuild",
}


def kind_named(text: str) -> str:
    """A signal's name however it is spelt; any other text stays as it is."""
    known = text.lower().replace("-", "_").replace(" ", "_")
    return known if known in RANKS else text
