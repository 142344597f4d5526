"""Who made a change: the model file's last commit, else whoever ran the statement or wrote to DataHub."""

from collections.abc import Iterator

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.observations import Change, ChangeType
from lineage.core.times import format_time
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference

COLUMN_CAUSES: tuple[ChangeType, ...] = ("commit", "operation", "schema")
VALUE_CAUSES: tuple[ChangeType, ...] = ("commit", "definition", "operation")
# The types of change that can cause each kind of finding, the most likely first.
CAUSES: dict[str, tuple[ChangeType, ...]] = {
    "hold": (),
    "unprofiled": (),
    "sensitive_column": (),
    "asset_vanished": ("operation", "status"),
    "asset_deprecated": ("deprecation",),
    "owner_lost": ("ownership",),
    "lineage_changed": ("commit", "definition", "lineage"),
    **dict.fromkeys(("column_dropped", "type_changed", "nullability_relaxed"), COLUMN_CAUSES),
}


def find_author(comparison: Comparison, difference: Difference) -> tuple[str | None, str]:
    """The person, if one is known, and what was done."""
    types = CAUSES.get(difference.kind, VALUE_CAUSES)
    baseline_at = comparison.before.snapshot.at
    candidates = []
    for change in _changes(comparison, difference):
        # A commit from shortly before the baseline may have been deployed after it.
        earliest = baseline_at - DEPLOYED_WITHIN if change.type == "commit" else baseline_at
        if change.type in types and earliest < change.at <= difference.at:
            candidates.append(change)
    candidates.sort(key=lambda change: (types.index(change.type), -change.at, change.actor))
    for change in candidates:
        if change.type == "commit" or is_person(change.actor, comparison.terms.ingestion_accounts):
            return change.actor, f"{change.summary}, at {format_time(change.at)}"
    return None, f"{candidates[0].summary}, at {format_time(candidates[0].at)}" if candidates else ""


def _changes(comparison: Comparison, difference: Difference) -> Iterator[Change]:
    urn = difference.asset
    at = difference.at
    yield from (change for change in comparison.now.snapshot.changes if change.asset == urn)
    if difference.source == "schemaMetadata":
        yield Change(urn, "schema", at, at, difference.actor, "DataHub received the new schema")
    is_of_values = difference.source in ("datasetProfile", "probe")
    statements = ("UPDATE", "DELETE") if is_of_values else ("ALTER", "CREATE", "DROP")
    for history in comparison.now.histories(comparison.asset(urn)):
        for operation in history.operations:
            if operation.type in statements and not operation.is_task_start:
                summary = f"{operation.type} was run on it"
                yield Change(urn, "operation", operation.at, operation.at, operation.actor, summary)
