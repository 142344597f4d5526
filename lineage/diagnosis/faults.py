"""How much of an asset a cause spoils: one column, or its rows and so every column."""

from lineage.core.kinds import Kind
from lineage.diagnosis.result import Cause
from lineage.signals.assertions import EXPECTED

# Rows are doubled, missing, late or moved to another day, whichever column gave that away. An edit can do anything.
OF_WHOLE_ROWS = frozenset(
    {
        Kind.JOB_FAILED,
        Kind.FRESHNESS,
        Kind.VOLUME,
        Kind.DUPLICATES,
        Kind.MISSING_ROWS,
        Kind.JOIN_MISMATCH,
        Kind.TIME_SHIFT,
        Kind.SQL_CHANGE,
        Kind.NOT_REBUILT,
    }
)


def faults_of(cause: Cause) -> set[Kind]:
    """Its own kind, and those that its failed tests of keys show."""
    expected = {item.expected for item in cause.evidence}
    return {cause.kind, *(kind for kind, words in EXPECTED.items() if words in expected)}


def spoilt_column(cause: Cause) -> str | None:
    """None if any column of any reader may be wrong."""
    return cause.column if OF_WHOLE_ROWS.isdisjoint(faults_of(cause)) else None


def was_investigated(cause: Cause) -> bool:
    """Whether it was found in the rows and the SQL, rather than in the catalog's records or by a responder."""
    return cause.finding is not None and any(item.source == "investigation" for item in cause.evidence)
