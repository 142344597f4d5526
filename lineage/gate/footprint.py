"""What a model reads: every asset, and every column, that is not shown to stay out of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from lineage.core.asset_rules import AssetRule
from lineage.core.graph import ANY, ROWS, Graph, Trace
from lineage.core.urns import column_name, entity_type, name_of, platform_of
from lineage.core.walk import Walk

RUN = "dataProcessInstance"
JOIN_KEY = "mlPrimaryKey"


class Read(NamedTuple):
    """One column of an asset, all of them (ANY), or only which rows it has (ROWS)."""

    asset: str
    trace: Trace

    @property
    def column(self) -> str | None:
        return self.trace.column


def column_of(asset: str, column: str) -> Read:
    return Read(asset, Trace(column, exact=True))


class Footprint:
    """`declared` is the policy's `reads`. `former` has the columns that assets had in the baseline."""

    def __init__(
        self, graph: Graph, declared: Mapping[str, Sequence[str]], former: Mapping[str, set[str]] | None = None
    ) -> None:
        self.graph = graph
        self._declared = declared
        self.root = Read(graph.snapshot.root, ANY)
        self._column_names = {
            urn: {column.name for column in asset.columns} | (former or {}).get(urn, set())
            for urn, asset in graph.assets.items()
        }
        # The fields within each column, at any depth.
        self._nested: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for urn, asset in graph.assets.items():
            for column in asset.columns:
                outer = column.name
                while outer := outer.rpartition(".")[0]:
                    self._nested[urn, outer].append(column.name)
        self._inputs: dict[str, dict[str, str | None]] = {}

    @cached_property
    def walk(self) -> Walk[Read]:
        return Walk([self.root], self.step)

    def step(self, read: Read) -> Iterator[Read]:
        asset = self.graph.assets[read.asset]
        if read.trace.rows:
            for source in self.inputs(read.asset):
                yield from (column_of(source, column) for column in self.graph.predicates(source, read.asset))
                yield Read(source, ROWS)
            return
        if read.column is None and asset.columns:
            yield from (column_of(read.asset, column.name) for column in asset.columns)
        else:
            yield from self._sources(read)
        yield from (column_of(read.asset, name) for name in self._nested.get((read.asset, read.column), ()))
        yield Read(read.asset, ROWS)

    def inputs(self, urn: str) -> dict[str, str | None]:
        """A table's past runs are left out if it has other lineage: they add nothing to it, and name no columns."""
        if urn not in self._inputs:
            inputs = self.graph.inputs(urn)
            without_runs = {source: job for source, job in inputs.items() if entity_type(source) != RUN}
            self._inputs[urn] = without_runs if without_runs and entity_type(urn) == "dataset" else inputs
        return self._inputs[urn]

    def tables_read(self, urn: str) -> set[str]:
        """Its inputs, with each run replaced by the run's inputs. Every version of a model has a run of its own."""
        walk = Walk(self.inputs(urn), lambda source: self.inputs(source) if entity_type(source) == RUN else ())
        return {source for source in walk.visited if entity_type(source) != RUN}

    def is_traced(self, source: Read, reader: Read) -> bool:
        """Whether column lineage links the two, rather than only a shared name."""
        if reader.trace.rows or reader.column is None:
            return source.column is not None
        return (source.column, reader.column) in self.graph.column_pairs(source.asset, reader.asset)

    def _sources(self, read: Read) -> Iterator[Read]:
        inputs = self.inputs(read.asset)
        for source, _, trace in self.graph.sources(read.asset, read.trace):
            if source not in inputs or trace.rows:
                continue
            if trace.exact:
                yield Read(source, trace)
            elif (columns := self._columns_taken(read, source)) is None:
                yield Read(source, ANY)
            else:
                yield from (column_of(source, column) for column in columns)

    def _columns_taken(self, read: Read, source: str) -> Sequence[str] | None:
        """DataHub links features and training to whole tables. None if nothing says which of their columns."""
        reader = read.asset
        if entity_type(source) != "dataset":
            return None
        if entity_type(reader) == "dataset":
            # MLflow's record of a run's input lists the columns that were loaded, and has no column lineage.
            is_logged = platform_of(reader) == "mlflow" and read.column in self._column_names[source]
            return [read.column] if is_logged and read.column else None
        name = column_name(name_of(reader))
        if entity_type(reader) in ("mlFeature", JOIN_KEY) and name in self._column_names[source]:
            return [name]
        # Feast names a key after its entity, such as `driver` for the column `driver_id`.
        if entity_type(reader) == JOIN_KEY and f"{name}_id" in self._column_names[source]:
            return [f"{name}_id"]
        return self._declared_columns(source)

    def _declared_columns(self, source: str) -> list[str] | None:
        asset = self.graph.assets[source]
        declared = (columns for table, columns in self._declared.items() if AssetRule(table).matches(asset))
        listed = next(declared, None)
        return None if listed is None else [column_name(column) for column in listed]
