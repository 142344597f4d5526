"""A model's footprint now, laid over its baseline's. All of it goes by today's URNs."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from lineage.core.graph import ANY, ROWS, Graph
from lineage.core.observations import History
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.urns import entity_type, name_of, platform_of
from lineage.core.walk import Walk
from lineage.gate.footprint import Footprint, Read, column_of
from lineage.gate.policy import Terms


class Comparison:
    """`walk` is what the model reads now, and what it read then unless something has taken its place.

    Today's lineage alone would not do: a SQL parser loses a column's edges once the column is gone.
    """

    def __init__(self, baseline: Snapshot, snapshot: Snapshot, terms: Terms) -> None:
        self.terms, self.before, self.now = terms, Graph(baseline), Graph(snapshot)
        today = {name: asset.urn for asset in snapshot.assets for name in asset.urns}
        self._today = {
            asset.urn: next((today[name] for name in asset.urns if name in today), asset.urn)
            for asset in baseline.assets
        } | {baseline.root: snapshot.root}
        self.was = {urn: self.before.assets[old] for old, urn in self._today.items()}
        self.old = Footprint(self.before, terms.reads)
        former = {urn: {column.name for column in asset.columns} for urn, asset in self.was.items()}
        self.new = Footprint(self.now, terms.reads, former)
        self.walk = Walk([self.new.root], self._step)
        # By asset, in the order of the walk.
        self.columns: dict[str, list[str]] = defaultdict(list)
        for read in self.walk.visited:
            self.columns[read.asset].extend([read.column] if read.column else [])

    def renamed(self, old: str) -> str:
        return self._today[old]

    def was_read(self, read: Read) -> bool:
        return read.asset in self.was and Read(self.was[read.asset].urn, read.trace) in self.old.walk

    def asset(self, urn: str) -> Asset:
        return self.now.assets.get(urn) or Asset(urn, presence="missing")

    def has_vanished(self, urn: str) -> bool:
        """A table is gone even if dbt's description of it lives on."""
        before = self.was.get(urn)
        now = self.asset(urn)
        if before is None or before.presence != "present" or now.presence == "restricted":
            return False
        return now.presence != "present" or (platform_of(now.urn) == "dbt" and platform_of(before.urn) != "dbt")

    def kept(self) -> Iterator[tuple[Asset, Asset]]:
        """The assets that were read then and still are, as they were and as they are."""
        for urn in self.columns:
            lasts = self.asset(urn).presence == "present" and not self.has_vanished(urn)
            if lasts and self.was_read(Read(urn, ROWS)) and self.was[urn].presence == "present":
                yield self.was[urn], self.now.assets[urn]

    def histories(self, before: Asset, now: Asset) -> Iterator[tuple[History, History]]:
        """Of each entity of an asset, the warehouse's first."""
        earlier = {history.urn: history for history in self.before.histories(before)}
        return ((earlier[one.urn], one) for one in self.now.histories(now) if one.urn in earlier)

    def sources(self, read: Read) -> tuple[list[Read], list[Read]]:
        """Where it came from then, and where it comes from now."""
        then = self.old.step(Read(self.was[read.asset].urn, read.trace)) if self.was_read(read) else ()
        now = self.new.step(read) if read.asset in self.now.assets else ()
        return [Read(self.renamed(one.asset), one.trace) for one in then], list(now)

    def route(self, urn: str, column: str | None) -> tuple[list[tuple[str, str | None]], str]:
        """The assets and columns from here to the model, and why that is only presumed, if it is."""
        wanted = (column_of(urn, column or ""), Read(urn, ANY), Read(urn, ROWS))
        reads = list(self.walk.back_from(next(read for read in wanted if read in self.walk)))
        steps = [(urn, reads[0].column)]
        doubt = ""
        for source, reader in pairwise(reads):
            if source.asset == reader.asset:
                continue
            if column and source.trace == ANY and entity_type(source.asset) == "dataset":
                doubt = doubt or f"Nothing says which columns of {name_of(source.asset)} {name_of(reader.asset)} reads."
            job = self.new.inputs(reader.asset).get(source.asset)
            steps += [*([(job, None)] if job else []), (reader.asset, reader.column)]
        return steps, doubt

    def _step(self, read: Read) -> Iterator[Read]:
        then, now = self.sources(read)
        yield from now
        if read == self.new.root:
            yield from self._deleted_under_its_run()
        still = set(now)
        if lost := [one for one in then if one not in still]:
            replaced = any(self._replaces(one, read, then) for one in now)
            for one in lost:
                if one.asset == read.asset or not (replaced or self._was_let_go(one, read)):
                    yield one

    def _deleted_under_its_run(self) -> list[Read]:
        """A new version's run takes the old one's place, but a deleted table is unlinked from the new run too."""
        then = {self.renamed(urn) for urn in self.old.tables_read(self.old.root.asset)}
        today = self.new.tables_read(self.new.root.asset)
        return [Read(urn, ROWS) for urn in sorted(then - today) if today <= then and self.has_vanished(urn)]

    def _replaces(self, source: Read, reader: Read, then: list[Read]) -> bool:
        if source.asset == reader.asset:
            return False
        if source in then:
            # A namesake was only presumed to feed it, until lineage came to say so.
            was = (Read(self.was[one.asset].urn, one.trace) for one in (source, reader))
            return self.new.is_traced(source, reader) and not self.old.is_traced(*was)
        if self.new.is_traced(source, reader):
            return True
        # A table whose columns are not traced can stand in only for another such table.
        is_new = all(self.renamed(one) != source.asset for one in self.old.inputs(self.was[reader.asset].urn))
        return is_new and not any(one.column and one.asset != reader.asset and reader.column for one in then)

    def _was_let_go(self, source: Read, reader: Read) -> bool:
        """No longer linked, on purpose. Deleting a table can unlink it too, and so can losing a column."""
        if reader.column is not None or source.asset in self.new.inputs(reader.asset):
            return False
        # Where columns were taken from it, each of those decides.
        took = self.before.column_pairs(self.was[source.asset].urn, self.was[reader.asset].urn)
        is_there = self.asset(source.asset).presence == "present" and not self.has_vanished(source.asset)
        return is_there or bool(took and source.trace.rows)
