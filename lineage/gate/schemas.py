"""Columns that a model reads, and that were dropped, changed type or may now be null."""

from collections.abc import Iterator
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
        now = comparison.asset(urn)
        if before is None or not columns or comparison.has_vanished(urn):
            continue
        # Siblings record the same change.
        found: dict[tuple[str | None, bool], Difference] = {}
        pairs = comparable(comparison, before, now)
        table_seen = max((new.schemas[-1].seen_until for _, new in pairs if new.urn == urn), default=0)
        for old, new in pairs:
            for one in _differences(comparison, now, old, new):
                # dbt's word stands only until the table itself has been looked at again.
                if new.urn == urn or one.at > table_seen:
                    found.setdefault((one.column, one.kind == "nullability_relaxed"), one)
        dropped = {one.column for one in found.values() if one.kind == "column_dropped"}
        yield from (one for one in found.values() if (one.column or "").rpartition(".")[0] not in dropped)


def comparable(comparison: Comparison, before: Asset, now: Asset) -> list[tuple[SchemaVersion, History]]:
    """Each entity by itself: dbt can go on listing a column that its table has lost.

    Without its catalog file dbt lists only the documented columns, and no types. That counts only if it is all we have.
    """
    pairs = [
        (old.schemas[-1], new)
        for old, new in comparison.histories(before, now)
        if old.schemas and new.schemas and new.schemas[-1].columns
    ]
    typed = [(old, new) for old, new in pairs if _has_types(old) and _has_types(new.schemas[-1])]
    return typed or ([] if any(column.type for column in before.columns) else pairs)


def unreadable_schemas(comparison: Comparison) -> list[str]:
    """The tables that had columns for the model to read, and now have no schema to compare them with."""
    return [
        now.urn
        for before, now in comparison.kept()
        if before.columns and comparison.columns[now.urn] and not comparable(comparison, before, now)
    ]


def _has_types(schema: SchemaVersion) -> bool:
    return any(column.type for column in schema.columns)


def _differences(comparison: Comparison, asset: Asset, old: SchemaVersion, history: History) -> Iterator[Difference]:
    platform = platform_of(asset.urn)
    read = set(comparison.columns[asset.urn])
    now = {column.name: column for column in history.schemas[-1].columns}
    fates = {column.name: what for column, what, _ in breaks(old, history.schemas[-1], platform)}
    changed = [one for one in old.columns if one.name in read and one != now.get(one.name)]
    since = _since(history) if changed else {}
    for column in changed:
        name = f"{name_of(asset.urn)}.{column.name}"
        new = now.get(column.name)
        seen = since.get(column.name, history.schemas[0])
        found = partial(
            Difference,
            asset=asset.urn,
            column=column.name,
            source="schemaMetadata",
            reproduce=show_schema(history.urn, 0),
            at=seen.at,
            actor=seen.actor,
        )
        if new is None:
            summary = f"{name} {fates[column.name]}"
            yield found(kind="column_dropped", summary=summary, observed="absent", expected=column.type or "present")
            continue
        # A column that the model has only now come to read owes nothing to its old form.
        if not comparison.was_read(column_of(asset.urn, column.name)):
            continue
        if (certain := narrows(column.type, new.type, platform)) or _may_differ(column, new, platform):
            doubt = "" if certain else ", and Headwater cannot tell whether that is safe"
            yield found(
                kind="type_changed",
                certain=certain,
                summary=f"{name} changed from {column.type} to {new.type}{doubt}",
                observed=new.type,
                expected=column.type,
                identity=new.type.casefold(),
            )
        if new.nullable and not column.nullable:
            summary = f"{name} may now be null"
            yield found(kind="nullability_relaxed", summary=summary, observed="nullable", expected="not null")


def _may_differ(old: Column, new: Column, platform: str) -> bool:
    if not (old.type and new.type) or old.type.casefold().split() == new.type.casefold().split():
        return False
    return not (is_readable(old.type, platform) and is_readable(new.type, platform))


def _since(history: History) -> dict[str, SchemaVersion]:
    """For each column that has changed, the version from which it has been as it is now."""
    return {
        column.name: after
        for before, after in pairwise(history.schemas)
        for column in set(before.columns).symmetric_difference(after.columns)
    }
