"""The kinds of fault. The line of a signal registers it: `lineage/signals/<value>.py` declares the rest."""

from enum import StrEnum
from typing import Self


class Kind(StrEnum):
    # Each has its stored value and its name in a sentence. They are in the order in which a fault tends to show.
    label: str

    def __new__(cls, value: str, label: str = "") -> Self:
        kind = str.__new__(cls, value)
        kind._value_ = value
        kind.label = label
        return kind

    SCHEMA_CHANGE = "schema_change", "schema change"
    JOB_FAILED = "job_failed", "failed run"
    FRESHNESS = "freshness", "stale data"
    VOLUME = "volume", "unusual row count"
    NULL_RATE = "null_rate", "jump in nulls"
    DISTRIBUTION = "distribution", "shift in values"
    ASSERTION_FAILED = "assertion_failed", "failed check"
    USAGE = "usage", "change in usage"
    # Signals go above USAGE. Only an investigation of the rows and the SQL finds the kinds below.
    DUPLICATES = "duplicates", "duplicate rows"
    MISSING_ROWS = "missing_rows", "missing rows"
    NEW_VALUE = "new_value", "new value"
    JOIN_MISMATCH = "join_mismatch", "unmatched keys"
    TIME_SHIFT = "time_shift", "shift in times"
    SQL_CHANGE = "sql_change", "change of SQL"
    NOT_REBUILT = "not_rebuilt", "missed rebuild"

    @property
    def rank(self) -> int:
        """Breaks ties. On one asset, an anomaly can explain only those of a later kind."""
        return RANKS[self]


RANKS = {kind: rank for rank, kind in enumerate(Kind)}
# The kinds that the catalog's records and probes can show.
SIGNAL_KINDS = tuple(kind for kind in Kind if kind.rank <= Kind.USAGE.rank)


def normalize_kind(text: str) -> str:
    """A kind's stored value, however it is spelt. Any other text stays as it is."""
    normalized = text.lower().replace("-", "_").replace(" ", "_")
    return normalized if normalized in RANKS else text
