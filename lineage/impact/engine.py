"""Following bad data downstream: by column where lineage allows, and by entity from there on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from lineage.core.errors import InvalidInput
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset, Gap, Snapshot
from lineage.core.urns import column_name, platform_of
from lineage.core.walk import Walk, without_loops
from lineage.impact.result import Consumer, Impact
from lineage.impact.severity import severity
from lineage.signals.policy import DiagnosisPolicy

# They lead to consumers, and hold nothing themselves.
PASSED_THROUGH = ("dataProcessInstance", "mlModelGroup")
# Their datasets are lists of fields, which column lineage describes in full.
BI_TOOLS = ("looker", "tableau", "powerbi", "sigma", "superset", "preset", "metabase", "mode", "qlik-sense")


class Reach(NamedTuple):
    asset: str
    # None is any column.
    column: str | None = None
    # Why the bad data may not have got here. Empty if it did.
    doubt: str = ""
    # The job that writes it.
    via: str | None = None


class Arrival(NamedTuple):
    """One way in which bad data came to an asset. For a job, `reach` is that of the dataset that the job writes."""

    column: str | None
    reach: Reach


class UnclearSql(NamedTuple):
    """The readers whose SQL does not show all that they read."""

    unreadable: Collection[str]
    with_unnamed_columns: Collection[str]


def blast_radius(
    snapshot: Snapshot,
    policy: DiagnosisPolicy,
    column: str | None = None,
    without_sql: Collection[str] = (),
    reading_any: Collection[str] = (),
) -> Impact:
    """`without_sql` are the assets whose SQL was looked for, and could not be read.

    The SQL of those in `reading_any` may read columns that it does not name.
    """
    graph = Graph(snapshot)
    column = column_name(column) if column else None
    _require_column(graph, column)
    unclear = UnclearSql(without_sql, reading_any)
    walk = Walk(
        [Reach(snapshot.root, column)],
        lambda reach: _onward(graph, reach, unclear),
        lambda reach: (reach.asset, reach.column, not reach.doubt),
    )
    arrivals = _arrivals_by_asset(walk)
    consumers = []
    gaps = list(snapshot.gaps)
    for urn in arrivals:
        asset = graph.assets[urn]
        if urn == snapshot.root or asset.type in PASSED_THROUGH:
            continue
        # DataHub knows a deployment from its model, whether or not anything describes it.
        if asset.presence == "missing" and asset.type != "mlModelDeployment":
            gaps.append(Gap(urn, "It is linked, but was never ingested into DataHub."))
        else:
            consumers.append(_consumer(graph, policy, asset, arrivals[urn], walk))
    return Impact(
        asset=snapshot.root,
        column=column,
        complete=snapshot.complete,
        assets=tuple(sorted(consumers, key=lambda consumer: consumer.rank)),
        spared=_spared_readers(graph, arrivals),
        gaps=tuple(sorted(gaps)),
        titles=snapshot.titles() or None,
    )


def _arrivals_by_asset(walk: Walk[Reach]) -> dict[str, list[Arrival]]:
    arrivals = defaultdict(list)
    for reach in walk.visited:
        arrivals[reach.asset].append(Arrival(reach.column, reach))
        if reach.via:
            arrivals[reach.via].append(Arrival(None, reach))
    return arrivals


def _consumer(
    graph: Graph, policy: DiagnosisPolicy, asset: Asset, arrivals: list[Arrival], walk: Walk[Reach]
) -> Consumer:
    """Doubtful arrivals count only if there is no certain one."""
    arrivals = [arrival for arrival in arrivals if not arrival.reach.doubt] or arrivals
    nearest = arrivals[0].reach
    path = [urn for step in walk.back_from(nearest) for urn in (step.asset, step.via) if urn]
    path.reverse()
    columns = {arrival.column for arrival in arrivals}
    level, reason = severity(graph, asset, policy)
    return Consumer(
        asset=asset.urn,
        aliases=asset.aliases,
        type=asset.type,
        certainty="possible" if nearest.doubt else "affected",
        severity=level,
        owners=asset.owners,
        domains=asset.domains,
        path=without_loops(path[: path.index(asset.urn) + 1]),
        columns=() if None in columns else tuple(sorted(filter(None, columns))),
        reason=reason,
        doubt=nearest.doubt,
    )


def _spared_readers(graph: Graph, reached: Collection[str]) -> tuple[str, ...]:
    datasets = [urn for urn in reached if not graph.is_job(urn)]
    readers = {reader for urn in datasets for reader, _ in _readers(graph, urn)}
    return tuple(sorted(readers.difference(reached)))


def _require_column(graph: Graph, column: str | None) -> None:
    """A misspelt column would reach nothing. One that was dropped is still known to its readers' lineage."""
    root = graph.snapshot.root
    columns = [listed.name for listed in graph.assets[root].columns]
    read = {up for reader, _ in _readers(graph, root) for up, _ in graph.column_pairs(root, reader)}
    read |= {up for up, _ in graph.inner_pairs(root)}
    if column and columns and column not in read and not graph.had_column(root, column):
        similar = get_close_matches(column, columns, 1)
        hint = f" Did you mean {similar[0]}?" if similar else ""
        raise InvalidInput(f"DataHub lists no column {column} for {graph.assets[root].name}.{hint}")


def _readers(graph: Graph, urn: str) -> Iterator[tuple[str, str | None]]:
    """What is made from an asset, each with the job that lies between. A job that writes no dataset is one itself."""
    for child in graph.children(urn):
        outputs = (
            [output for output in graph.children(child) if not graph.is_job(output)] if graph.is_job(child) else []
        )
        if outputs and not graph.is_job(urn):
            yield from ((output, child) for output in outputs)
        else:
            yield child, None


def _onward(graph: Graph, reach: Reach, unclear: UnclearSql) -> Iterator[Reach]:
    if reach.column is not None:
        for calculated in _made_from(reach.column, graph.inner_pairs(reach.asset)):
            yield Reach(reach.asset, calculated, reach.doubt)
    yield from _later_jobs(graph, reach)
    for reader, via in _readers(graph, reach.asset):
        if graph.is_job(reach.asset) and graph.is_job(reader):
            continue
        if reach.column is None:
            yield Reach(reader, None, reach.doubt, via)
            continue
        for column, doubt in _columns_reached(graph, reach.asset, reach.column, reader, unclear):
            yield Reach(reader, column, reach.doubt or doubt, via)


def _later_jobs(graph: Graph, reach: Reach) -> Iterator[Reach]:
    job = reach.asset if graph.is_job(reach.asset) else reach.via
    if job:
        for later in filter(graph.is_job, graph.children(job)):
            yield Reach(later, doubt=reach.doubt or "It runs after an affected job, and may not read its data.")


def _made_from(column: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """The columns made from this one, from a field nested in it, or from the column that it is nested in."""
    return [down for up, down in pairs if f"{up}.".startswith(f"{column}.") or column.startswith(f"{up}.")]


def _columns_reached(
    graph: Graph, source: str, column: str, reader: str, unclear: UnclearSql
) -> Iterator[tuple[str | None, str]]:
    """The reader's columns that the bad one reaches, each with the doubt about that. None stands for any column."""
    pairs = graph.column_pairs(source, reader)
    made_from_it = _made_from(column, pairs)
    if graph.assets[reader].type != "dataset":
        # A chart's lineage says which columns it shows. Other entities take the table whole.
        if made_from_it or not pairs:
            yield None, ""
        return
    if not pairs:
        yield None, f"No column lineage says what it reads of {graph.assets[source].name}."
        return
    for reached in made_from_it:
        yield reached, ""
    yield from _possibly_reached(graph, source, column, reader, unclear)


def _possibly_reached(
    graph: Graph, source: str, column: str, reader: str, unclear: UnclearSql
) -> Iterator[tuple[str | None, str]]:
    """What the bad column may reach in a table, besides what its column lineage says."""
    pairs = graph.column_pairs(source, reader)
    name = graph.assets[source].name
    if column in graph.predicates(source, reader):
        yield None, f"Its rows are filtered, joined or grouped on {column} of {name}."
    elif reader in unclear.with_unnamed_columns:
        yield None, f"Its SQL may read columns that it does not name, and so {column} of {name}."
    elif not _made_from(column, pairs):
        if unknown := _unknown_columns(graph, source, pairs):
            yield None, f"Its column lineage is broken: it names {unknown[0]}, which {name} does not have."
        elif graph.had_column(reader, column) and not graph.is_traced(reader, column):
            yield column, f"It has a column {column}, and no lineage says where that comes from."
    if reader in unclear.unreadable and _is_built_by_sql(graph.assets[reader]):
        yield None, f"Its SQL could not be read, and may filter or join on {column} of {name}."


def _unknown_columns(graph: Graph, source: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Those that column lineage names, and that the source's schema never had."""
    if not graph.assets[source].columns:
        return []
    return [column for column, _ in pairs if not graph.had_column(source, column)]


def _is_built_by_sql(asset: Asset) -> bool:
    return platform_of(asset.urn) not in BI_TOOLS and not asset.is_semantic
