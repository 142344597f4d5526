"""How much of an asset a cause spoils: one column, or its rows and so every column."""

from collections.abc import Sequence

from lineage.core.kinds import Kind
from lineage.core.times import parse_time
from lineage.diagnosis.result import Cause
from lineage.diagnosis.routes import VALUE_SIGNALS
from lineage.signals.registry import COLUMN_KINDS, PROOF_KINDS
from lineage.signals.rules import EXPECTED

# Rows are duplicated, missing, late or moved to another day, whichever column showed it.
WHOLE_ROW_KINDS = frozenset(Kind) - COLUMN_KINDS


def faults_of(cause: Cause) -> set[Kind]:
    """Its own kind, and those that its failed tests of keys show."""
    expected = {item.expected for item in cause.evidence}
    return {cause.kind, *(kind for kind, words in EXPECTED.items() if words in expected)}


def affected_column(cause: Cause) -> str | None:
    """None if any column of any reader may be wrong."""
    return cause.column if WHOLE_ROW_KINDS.isdisjoint(faults_of(cause)) else None


def checks_that_see(cause: Cause) -> frozenset[Kind] | None:
    """The kinds of check whose pass can show that it is gone. None if any check that failed on it can."""
    # An investigation that only added to a failure on record is cited after it.
    sources = [item.source for item in cause.evidence if item.source != "responder"]
    if was_investigated(cause) and sources[0] == "investigation":
        return frozenset({cause.kind} if _has_failed_a_test(cause) else ())
    # No statistic of a table is known to show these, and of tests only those of the same kind.
    hidden = faults_of(cause) - PROOF_KINDS
    return frozenset(hidden) if hidden else None


def _has_failed_a_test(cause: Cause) -> bool:
    """Whether a test of this very fault has failed on its asset, rather than merely some test."""
    own = [item for item in cause.evidence if item.asset == cause.asset and item.source != "investigation"]
    if cause.kind in EXPECTED:
        return any(item.expected == EXPECTED[cause.kind] for item in own)
    if cause.kind not in VALUE_SIGNALS:
        return False
    # What a test expects is a success, or no failing rows. A statistic expects a range.
    return any(item.field == cause.column and item.expected in ("SUCCESS", "0") for item in own)


def was_investigated(cause: Cause) -> bool:
    """Whether it was found in the rows and the SQL, rather than in the catalog's records or by a responder."""
    return cause.finding is not None and any(item.source == "investigation" for item in cause.evidence)


def loaded_after(causes: Sequence[Cause], last_good: int | None) -> int | None:
    """A time before the bad rows were loaded, if one is known. `last_good` is the causes' own, or a person's."""
    own_times = [parse_time(cause.last_good) for cause in causes if cause.last_good]
    is_from_a_person = len(own_times) < len(causes) or last_good != min(own_times)
    # Rows can be loaded before their event time, as when it is a due date or was shifted.
    return last_good if is_from_a_person or not any(map(_is_dated_by_rows, causes)) else None


def _is_dated_by_rows(cause: Cause) -> bool:
    return bool(cause.finding and cause.finding.days) and cause.evidence[0].source == "investigation"
