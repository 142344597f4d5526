"""Columns that a model reads, and that were dropped, changed type or may now be null."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from lineage.core.observations import Column, History, SchemaVersion
from lineage.core.reproduce import show_schema
from lineage.core.snapshot import Asset
from lineage.core.types import is_readable, narrows
from lineage.core.urns import name_of, platform_of
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.footprint import column_of
from lineage.signals.schema import breaks


def schema_differences(comparison: Comparison) -> Iterator[Difference]:
    for urn, columns in comparison.columns.items():
        before = comparison.was.get(urn)
        if before is None or not columns or comparison.has_vanished(urn):
            continue
        differences = _differences_of_asset(comparison, before, comparison.asset(urn))
        yield from _without_fields_of_dropped_columns(differences)


def _differences_of_asset(comparison: Comparison, before: Asset, now: Asset) -> list[Difference]:
    """A table and its dbt node record the same change, which is reported once."""
    differences: dict[tuple[str | None, bool], Difference] = {}
    pairs = _comparable_schemas(comparison, before, now)
    table_seen_at = max((history.schemas[-1].seen_until for _, history in pairs if history.urn == now.urn), default=0)
    for old_schema, history in pairs:
        for difference in _differences(comparison, now, old_schema, history):
            # What dbt reports counts only until the table itself has been ingested again.
            if history.urn == now.urn or difference.at > table_seen_at:
                differences.setdefault((difference.column, difference.kind == "nullability_relaxed"), difference)
    return list(differences.values())


def _without_fields_of_dropped_columns(differences: list[Difference]) -> Iterator[Difference]:
    dropped = {difference.column for difference in differences if difference.kind == "column_dropped"}
    for difference in differences:
        outer_column = (difference.column or "").rpartition(".")[0]
        if outer_column not in dropped:
            yield difference


def _comparable_schemas(comparison: Comparison, before: Asset, now: Asset) -> list[tuple[SchemaVersion, History]]:
    """A table and its dbt node are compared separately: dbt can go on listing a column that its table has lost.

    Without its catalog file dbt lists only the documented columns, and no types. That counts only if it is all we have.
    """
    pairs = [
        (old.schemas[-1], new)
        for old, new in comparison.histories(before, now)
        if old.schemas and new.schemas and new.schemas[-1].columns
    ]
    if typed := [(old, new) for old, new in pairs if _has_types(old) and _has_types(new.schemas[-1])]:
        return typed
    return [] if any(column.type for column in before.columns) else pairs


def unreadable_schemas(comparison: Comparison) -> list[str]:
    """The tables that had columns for the model to read, and now have no schema to compare them with."""
    return [
        now.urn
        for before, now in comparison.kept()
        if before.columns and comparison.columns[now.urn] and not _comparable_schemas(comparison, before, now)
    ]


def _has_types(schema: SchemaVersion) -> bool:
    return any(column.type for column in schema.columns)


def _differences(comparison: Comparison, asset: Asset, old: SchemaVersion, history: History) -> Iterator[Difference]:
    platform = platform_of(asset.urn)
    read = set(comparison.columns[asset.urn])
    now = {column.name: column for column in history.schemas[-1].columns}
    what_happened = {column.name: what for column, what, _ in breaks(old, history.schemas[-1], platform)}
    changed = [column for column in old.columns if column.name in read and column != now.get(column.name)]
    changed_in = _changed_in(history) if changed else {}
    for column in changed:
        name = f"{name_of(asset.urn)}.{column.name}"
        version = changed_in.get(column.name, history.schemas[0])
        difference = partial(
            Difference,
            asset=asset.urn,
            column=column.name,
            source="schemaMetadata",
            reproduce=show_schema(history.urn, 0),
            at=version.at,
            actor=version.actor,
        )
        # A column that the model has only now begun to read need not be as it was, so long as it is there.
        if column.name not in now:
            summary = f"{name} {what_happened[column.name]}"
            expected = column.type or "present"
            yield difference(kind="column_dropped", summary=summary, observed="absent", expected=expected)
        elif comparison.was_read(column_of(asset.urn, column.name)):
            yield from _type_differences(name, column, now[column.name], platform, difference)


def _type_differences(
    name: str, old: Column, new: Column, platform: str, difference: Callable[..., Difference]
) -> Iterator[Difference]:
    is_narrower = narrows(old.type, new.type, platform)
    if is_narrower or _may_differ(old, new, platform):
        doubt = "" if is_narrower else ", and Headwater cannot tell whether that is safe"
        yield difference(
            kind="type_changed",
            certain=is_narrower,
            summary=f"{name} changed from {old.type} to {new.type}{doubt}",
            observed=new.type,
            expected=old.type,
            identity=new.type.casefold(),
        )
    if new.nullable and not old.nullable:
        summary = f"{name} may now be null"
        yield difference(kind="nullability_relaxed", summary=summary, observed="nullable", expected="not null")


def _may_differ(old: Column, new: Column, platform: str) -> bool:
    if not (old.type and new.type) or old.type.casefold().split() == new.type.casefold().split():
        return False
    return not (is_readable(old.type, platform) and is_readable(new.type, platform))


def _changed_in(history: History) -> dict[str, SchemaVersion]:
    """For each column that has changed, the version from which it has been as it is now."""
    return {
        column.name: after
        for before, after in pairwise(history.schemas)
        for column in set(before.columns).symmetric_difference(after.columns)
    }
