"""Telling rows that were erased on purpose, such as all of one customer's, from those that a fault lost."""

from collections.abc import Sequence

from lineage.gateways.backups.scopes import Comparison, Row
from lineage.sql.names import is_key_name


def erased_among(comparison: Comparison, lost: Sequence[Row], elsewhere: Sequence[Row]) -> set[bytes]:
    """The hashes of the `lost` rows with an id that has left the table, even where the fault did not reach.

    `elsewhere` are the rows that are gone outside the fault's days and segment.
    """
    columns = _id_columns(comparison)
    if not (columns and lost and elsewhere):
        return set()
    ids = _saved_ids(comparison, columns, {row.hash for row in (*lost, *elsewhere)})
    erased_ids = set().union(*(ids[row.hash] for row in elsewhere))
    for _, values in comparison.table.values(columns, comparison.current):
        erased_ids.difference_update(enumerate(values))
    return {row.hash for row in lost if ids[row.hash] & erased_ids}


def _id_columns(comparison: Comparison) -> list[str]:
    names = comparison.table.stored_columns
    return [name for name in names if is_key_name(name.lower()) and name not in comparison.scope.segment]


def _saved_ids(comparison: Comparison, columns: list[str], hashes: set[bytes]) -> dict[bytes, set[tuple[int, str]]]:
    """For each of these rows in the snapshot, its ids, each with the position of its column."""
    ids = {}
    for row_hash, values in comparison.table.values(columns, comparison.saved):
        if row_hash in hashes:
            ids[row_hash] = {(position, value) for position, value in enumerate(values) if value is not None}
    return ids
