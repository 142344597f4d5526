"""Comparing the versions of a schema."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lineage.core.observations import Column, SchemaVersion
from lineage.core.types import narrows


class BrokenColumn(NamedTuple):
    column: Column
    # Ends the sentence "The column x ...".
    what_happened: str
    # Its type now, or "absent".
    new_type: str


def breaks(before: SchemaVersion, after: SchemaVersion, platform: str) -> Iterator[BrokenColumn]:
    """Each column that was dropped, renamed or narrowed, so that its readers can no longer rely on it."""
    old_names = {column.name for column in before.columns}
    new_types = {column.name: column.type for column in after.columns}
    removed = [column for column in before.columns if column.name not in new_types]
    added = [column for column in after.columns if column.name not in old_names]
    for column in before.columns:
        new_type = new_types.get(column.name)
        if new_type is None:
            yield BrokenColumn(column, _describe_removal(column, removed, added), "absent")
        elif narrows(column.type, new_type, platform):
            yield BrokenColumn(column, f"was narrowed from {column.type} to {new_type}", new_type)


def _describe_removal(column: Column, removed: Sequence[Column], added: Sequence[Column]) -> str:
    """It counts as a rename if exactly one column of its type went and exactly one came."""
    removed_alike = [other for other in removed if other.type == column.type]
    added_alike = [other for other in added if other.type == column.type]
    if len(removed_alike) == len(added_alike) == 1:
        return f"was renamed to {added_alike[0].name}"
    return "was dropped"


def comparable_versions(versions: Sequence[SchemaVersion], at: int) -> list[SchemaVersion]:
    """Without its catalog file, dbt lists only the documented columns, and no types."""
    with_columns = [version for version in versions if version.at <= at and version.columns]
    return [version for version in with_columns if any(column.type for column in version.columns)] or with_columns
