"""Holds, and assets that vanished, were deprecated, lost their owner or became sensitive."""

from collections.abc import Iterator, Sequence

from lineage.core.graph import ANY, Trace
from lineage.core.reproduce import show_aspects, show_holds
from lineage.core.snapshot import Asset
from lineage.core.urns import entity_type, name_of, names
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.footprint import RUN, Read, column_of


def governance_differences(comparison: Comparison) -> Iterator[Difference]:
    yield from hold_differences(comparison)
    for urn in comparison.columns:
        if entity_type(urn) != RUN:
            yield from _status_differences(comparison, urn)
            yield from _sensitivity_differences(comparison, comparison.asset(urn))


def hold_differences(comparison: Comparison) -> Iterator[Difference]:
    for hold in comparison.now.snapshot.holds:
        if hold.asset not in comparison.columns:
            continue
        reaching = [column for column in comparison.columns[hold.asset] if _is_held(column, hold.columns)]
        if hold.columns and not reaching and Read(hold.asset, ANY) not in comparison.walk:
            continue
        subject = f"{name_of(hold.store)}, which stores {name_of(hold.asset)}," if hold.store else name_of(hold.asset)
        yield Difference(
            kind="hold",
            asset=hold.asset,
            column=reaching[0] if reaching else None,
            summary=f"{subject} is held by the recall of incident {hold.incident}",
            source="holds",
            observed="held",
            expected="not held",
            reproduce=show_holds(hold.store or hold.asset),
            at=hold.since,
            identity=f"{hold.incident} {hold.store}",
            incident=hold.incident,
        )


def _is_held(column: str, held_columns: Sequence[str]) -> bool:
    trace = Trace(column, exact=True)
    return any(trace.covers(held) for held in held_columns)


def _status_differences(comparison: Comparison, urn: str) -> Iterator[Difference]:
    before = comparison.was.get(urn)
    now = comparison.asset(urn)
    at = comparison.now.snapshot.at
    if before and comparison.has_vanished(urn):
        yield Difference(
            kind="asset_vanished",
            asset=urn,
            summary=f"{name_of(urn)} is no longer in DataHub",
            source="status",
            observed="missing" if now.presence == "missing" else "deleted",
            expected="present",
            reproduce=show_aspects(before.urn, "status"),
            at=at,
        )
        return
    # A new version of the model is another entity, which never had the old one's owners or deprecation.
    same_before = before if before and before.urn in now.urns else Asset(urn)
    # If it was deprecated when its baseline was approved, that has been accepted.
    if now.deprecated and not same_before.deprecated:
        yield Difference(
            kind="asset_deprecated",
            asset=urn,
            summary=f"{name_of(urn)} is deprecated",
            source="deprecation",
            observed="deprecated",
            expected="not deprecated",
            reproduce=" ; ".join(show_aspects(name, "deprecation") for name in now.urns),
            at=at,
        )
    if same_before.owners and not now.owners and now.presence == "present":
        yield Difference(
            kind="owner_lost",
            asset=urn,
            summary=f"{name_of(urn)} no longer has an owner; it had {names(same_before.owners)}",
            source="ownership",
            observed="none",
            expected=", ".join(same_before.owners),
            reproduce=show_aspects(urn, "ownership"),
            at=at,
        )


def _sensitivity_differences(comparison: Comparison, now: Asset) -> Iterator[Difference]:
    before = comparison.was.get(now.urn) or Asset(now.urn)
    columns: Sequence[str | None] = _newly_sensitive_columns(comparison, before, now)
    if now.sensitive:
        # The label is on the table, so there is one finding, which names no column.
        all_columns = Read(now.urn, ANY)
        is_read = bool(columns) or all_columns in comparison.walk
        was_accepted = before.sensitive and (comparison.was_read(all_columns) or not columns)
        columns = [None] if is_read and not was_accepted else []
    for column in columns:
        yield Difference(
            kind="sensitive_column",
            asset=now.urn,
            column=column,
            summary=f"{name_of(now.urn)}{f'.{column}' if column else ''} is sensitive, and newly reaches the model",
            source="tags and glossary terms",
            observed="sensitive, and read",
            expected="not sensitive, or not read",
            reproduce=show_aspects(now.urn, "globalTags", "glossaryTerms", "editableSchemaMetadata", "schemaMetadata"),
            at=comparison.now.snapshot.at,
        )


def _newly_sensitive_columns(comparison: Comparison, before: Asset, now: Asset) -> list[str]:
    """The sensitive columns that the model reads, except those that it already read as such in the baseline."""
    accepted = {name for name in _sensitive_columns(before) if comparison.was_read(column_of(now.urn, name))}
    new = _sensitive_columns(now) - accepted
    return [name for name in comparison.columns[now.urn] if name in new]


def _sensitive_columns(asset: Asset) -> set[str]:
    return {column.name for column in asset.columns if column.sensitive or asset.sensitive}
