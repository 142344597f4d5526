"""Assets and columns on a model's path that are now made from something else."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lineage.core.graph import ANY, ROWS
from lineage.core.reproduce import show_aspects, show_parents
from lineage.core.snapshot import Asset
from lineage.core.urns import entity_type, name_of
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.footprint import JOIN_KEY, RUN, Read, column_of

MAX_NAMES_LISTED = 8


class Sources(NamedTuple):
    """What an asset, or one of its columns, was made from in the baseline and is made from now."""

    column: str | None
    verb: str
    old: set[Read]
    new: set[Read]


def lineage_differences(comparison: Comparison) -> Iterator[Difference]:
    """Each is reported where the change is, and not again for each asset upstream of it."""
    for before, now in comparison.kept():
        if now.type == RUN or Read(now.urn, ROWS) not in comparison.new.walk:
            continue
        for sources in _sources(comparison, before, now):
            if change := _describe_change(comparison, sources):
                yield _difference(comparison, now.urn, sources, change)


def _describe_change(comparison: Comparison, sources: Sources) -> str:
    gained = _only_in(sources.new, sources.old)
    lost = _only_in(sources.old, sources.new)
    if not gained:
        lost = [read for read in lost if not _has_finding_of_its_own(comparison, read)]
    phrases = []
    if gained:
        phrases.append(f"now {sources.verb} {_list_reads(gained)}")
    if lost:
        phrases.append(f"no longer {sources.verb} {_list_reads(lost)}")
    return ", and ".join(phrases)


def _only_in(reads: set[Read], others: set[Read]) -> list[Read]:
    """Lineage that only loses or gains its column detail says the same thing, so that is no change."""
    return [read for read in reads - others if read.trace != ANY and Read(read.asset, ANY) not in others]


def _difference(comparison: Comparison, urn: str, sources: Sources, change: str) -> Difference:
    column = sources.column
    return Difference(
        kind="lineage_changed",
        asset=urn,
        column=column,
        summary=f"{_full_name(urn, column)} {change}",
        source="lineage",
        observed=_list_reads(sources.new) or "nothing",
        expected=_list_reads(sources.old) or "nothing",
        reproduce=show_aspects(urn, "upstreamLineage") if column else show_parents(urn),
        at=comparison.now.snapshot.at,
        identity=repr(sorted((read.asset, read.column or "") for read in sources.new)),
    )


def _sources(comparison: Comparison, before: Asset, now: Asset) -> Iterator[Sources]:
    """Its tables, then and now. If those are the same, what its rows and each of its columns come from."""
    old_tables = {comparison.renamed(urn) for urn in comparison.old.tables_read(before.urn)}
    new_tables = comparison.new.tables_read(now.urn)
    # A feature always had join keys. If the baseline did not record them, that is no change in how it is made.
    if not any(entity_type(urn) == JOIN_KEY for urn in old_tables):
        new_tables = {urn for urn in new_tables if entity_type(urn) != JOIN_KEY}
    if old_tables != new_tables:
        yield Sources(None, "reads", {Read(urn, ROWS) for urn in old_tables}, {Read(urn, ROWS) for urn in new_tables})
        return
    yield _predicate_sources(comparison, now.urn)
    yield from _column_sources(comparison, now.urn)


def _predicate_sources(comparison: Comparison, urn: str) -> Sources:
    then, now = comparison.sources(Read(urn, ROWS))
    old = {read for read in then if read.column}
    new = {read for read in now if read.column}
    return Sources(None, "filters or joins on", old, new)


def _column_sources(comparison: Comparison, urn: str) -> Iterator[Sources]:
    for column in comparison.columns[urn]:
        if comparison.was_read(column_of(urn, column)):
            then, now = comparison.sources(column_of(urn, column))
            old = {read for read in then if read.asset != urn}
            new = {read for read in now if read.asset != urn}
            yield Sources(column, "reads", old, new)


def _has_finding_of_its_own(comparison: Comparison, read: Read) -> bool:
    """Whether the model still needs it and it is gone altogether, as a dropped column or a vanished table is."""
    columns = comparison.asset(read.asset).columns
    listed = read.column is None or any(column.name == read.column for column in columns)
    return read in comparison.walk and (not listed or comparison.has_vanished(read.asset))


def _list_reads(reads: Iterable[Read]) -> str:
    names = sorted(_full_name(read.asset, read.column) for read in reads)
    more = len(names) - MAX_NAMES_LISTED
    return ", ".join(names[:MAX_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _full_name(urn: str, column: str | None) -> str:
    return name_of(urn) + (f".{column}" if column else "")
