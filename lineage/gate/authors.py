"""Who made a change: the model file's last commit, else whoever ran the statement or wrote to DataHub."""

from collections.abc import Iterator

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.observations import Change, ChangeType
from lineage.core.times import spoken
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference

OF_COLUMNS: tuple[ChangeType, ...] = ("commit", "operation", "schema")
OF_VALUES: tuple[ChangeType, ...] = ("commit", "definition", "operation")
# What can have brought about each kind of finding, the most telling first.
CAUSES: dict[str, tuple[ChangeType, ...]] = {
    "hold": (),
    "unprofiled": (),
    "sensitive_column": (),
    "asset_vanished": ("operation", "status"),
    "asset_deprecated": ("deprecation",),
    "owner_lost": ("ownership",),
    "lineage_changed": ("commit", "definition", "lineage"),
    **dict.fromkeys(("column_dropped", "type_changed", "nullability_relaxed"), OF_COLUMNS),
}


def attribute(comparison: Comparison, difference: Difference) -> tuple[str | None, str]:
    """The person, if one is known, and what was done."""
    types = CAUSES.get(difference.kind, OF_VALUES)
    since = comparison.before.snapshot.at
    fitting = [
        change
        for change in _changes(comparison, difference)
        if change.type in types and since - DEPLOYED_WITHIN * (change.type == "commit") < change.at <= difference.at
    ]
    fitting.sort(key=lambda change: (types.index(change.type), -change.at, change.actor))
    for change in fitting:
        if change.type == "commit" or is_person(change.actor, comparison.terms.ingestion_accounts):
            return change.actor, f"{change.summary}, at {spoken(change.at)}"
    return None, f"{fitting[0].summary}, at {spoken(fitting[0].at)}" if fitting else ""


def _changes(comparison: Comparison, difference: Difference) -> Iterator[Change]:
    urn = difference.asset
    at = difference.at
    yield from (change for change in comparison.now.snapshot.changes if change.asset == urn)
    if difference.source == "schemaMetadata":
        yield Change(urn, "schema", at, at, difference.actor, "DataHub received the new schema")
    is_of_values = difference.source in ("datasetProfile", "probe")
    statements = ("UPDATE", "DELETE") if is_of_values else ("ALTER", "CREATE", "DROP")
    for history in comparison.now.histories(comparison.asset(urn)):
        for one in (operation for operation in history.operations if operation.type in statements):
            yield Change(urn, "operation", one.at, one.at, one.actor, f"{one.type} was run on it")
