"""Holds, and assets that vanished, were deprecated, lost their owner or became sensitive."""

from collections.abc import Iterator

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
            yield from _standing(comparison, urn)
            yield from _sensitive(comparison, comparison.asset(urn))


def hold_differences(comparison: Comparison) -> Iterator[Difference]:
    for hold in comparison.now.snapshot.holds:
        if hold.asset not in comparison.columns:
            continue
        traces = [Trace(column, exact=True) for column in comparison.columns[hold.asset]]
        reaching = [one.column for one in traces if any(map(one.covers, hold.columns))]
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


def _standing(comparison: Comparison, urn: str) -> Iterator[Difference]:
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
    # One that was deprecated when its baseline was approved is known to be.
    if now.deprecated and not (before and before.deprecated and before.urn in now.urns):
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
    # A new version of the model never had the old one's owners.
    if before and before.owners and not now.owners and now.presence == "present" and before.urn in now.urns:
        yield Difference(
            kind="owner_lost",
            asset=urn,
            summary=f"{name_of(urn)} no longer has an owner; it had {names(before.owners)}",
            source="ownership",
            observed="none",
            expected=", ".join(before.owners),
            reproduce=show_aspects(urn, "ownership"),
            at=at,
        )


def _sensitive(comparison: Comparison, now: Asset) -> Iterator[Difference]:
    before = comparison.was.get(now.urn) or Asset(now.urn)
    then = {column.name for column in before.columns if column.sensitive or before.sensitive}
    marked = {column.name for column in now.columns if column.sensitive or now.sensitive}
    new: list[str | None] = [
        name
        for name in comparison.columns[now.urn]
        if name in marked and not (name in then and comparison.was_read(column_of(now.urn, name)))
    ]
    if now.sensitive:
        # The label is the table's, and says nothing of which column.
        whole = Read(now.urn, ANY)
        was_known = before.sensitive and (comparison.was_read(whole) or not new)
        new = [None] if (new or whole in comparison.walk) and not was_known else []
    for column in new:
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
