"""Following bad data downstream: by column where lineage allows, and by entity from there on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from lineage.core.errors import InvalidInput
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset, Gap, Snapshot
from lineage.core.urns import column_name, name_of, platform_of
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
    doubt: str = ""
    via: str | None = None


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
    walk = Walk(
        [Reach(snapshot.root, column)],
        lambda at: _onward(graph, at, without_sql, reading_any),
        lambda at: (at.asset, at.column, not at.doubt),
    )
    reaches: dict[str, list[tuple[Reach, Reach]]] = defaultdict(list)
    for reach in walk.visited:
        reaches[reach.asset].append((reach, reach))
        if reach.via:
            reaches[reach.via].append((reach._replace(column=None), reach))
    consumers = []
    gaps = list(snapshot.gaps)
    for urn, found in reaches.items():
        asset = graph.assets[urn]
        if urn == snapshot.root or asset.type in PASSED_THROUGH:
            continue
        # DataHub knows a deployment from its model, whether or not anything describes it.
        if asset.presence == "missing" and asset.type != "mlModelDeployment":
            gaps.append(Gap(urn, "It is linked, but was never ingested into DataHub."))
            continue
        best = [pair for pair in found if not pair[0].doubt] or found
        path = [step for at in walk.back_from(best[0][1]) for step in (at.asset, at.via) if step][::-1]
        columns = {reach.column for reach, _ in best}
        level, reason = severity(graph, asset, policy)
        consumers.append(
            Consumer(
                asset=urn,
                aliases=asset.aliases,
                type=asset.type,
                certainty="possible" if best[0][0].doubt else "affected",
                severity=level,
                owners=asset.owners,
                domains=asset.domains,
                path=without_loops(path[: path.index(urn) + 1]),
                columns=() if None in columns else tuple(sorted(filter(None, columns))),
                reason=reason,
                doubt=best[0][0].doubt,
            )
        )
    readers = {reader for urn in reaches if not graph.is_job(urn) for reader, _ in _readers(graph, urn)}
    return Impact(
        asset=snapshot.root,
        column=column,
        complete=snapshot.complete,
        assets=tuple(sorted(consumers, key=lambda consumer: consumer.rank)),
        spared=tuple(sorted(readers - reaches.keys())),
        gaps=tuple(sorted(gaps)),
    )


def _require_column(graph: Graph, column: str | None) -> None:
    """A misspelt column would reach nothing. One that was dropped is still known to its readers' lineage."""
    root = graph.snapshot.root
    known = [one.name for one in graph.assets[root].columns]
    read = {up for reader, _ in _readers(graph, root) for up, _ in graph.column_pairs(root, reader)}
    read |= {up for up, _ in graph.inner_pairs(root)}
    if column and known and column not in read and not graph.had_column(root, column):
        near = get_close_matches(column, known, 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise InvalidInput(f"DataHub lists no column {column} for {name_of(root)}.{hint}")


def _readers(graph: Graph, urn: str) -> Iterator[tuple[str, str | None]]:
    """What is made from an asset, each with the job that lies between. A job that writes no dataset is one itself."""
    for child in graph.children(urn):
        made = [one for one in graph.children(child) if not graph.is_job(one)] if graph.is_job(child) else []
        if made and not graph.is_job(urn):
            yield from ((one, child) for one in made)
        else:
            yield child, None


def _onward(graph: Graph, at: Reach, without_sql: Collection[str], reading_any: Collection[str]) -> Iterator[Reach]:
    if at.column is not None:
        for calculated in _made_from(at.column, graph.inner_pairs(at.asset)):
            yield Reach(at.asset, calculated, at.doubt)
    job = at.asset if graph.is_job(at.asset) else at.via
    for later in filter(graph.is_job, graph.children(job) if job else ()):
        yield Reach(later, doubt=at.doubt or "It runs after an affected job, and may not read its data.")
    for reader, via in _readers(graph, at.asset):
        if graph.is_job(at.asset) and graph.is_job(reader):
            continue
        if at.column is None:
            yield Reach(reader, None, at.doubt, via)
        else:
            yield from (
                Reach(reader, column, at.doubt or doubt, via)
                for column, doubt in _by_column(graph, at.asset, at.column, reader, without_sql, reading_any)
            )


def _made_from(column: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Also from a field nested in it, or from the column that it is nested in."""
    return [down for up, down in pairs if f"{up}.".startswith(f"{column}.") or column.startswith(f"{up}.")]


def _by_column(
    graph: Graph, source: str, column: str, reader: str, without_sql: Collection[str], reading_any: Collection[str]
) -> Iterator[tuple[str | None, str]]:
    """The reader's columns that the bad one reaches, each with the doubt about that. None if it reaches none."""
    pairs = graph.column_pairs(source, reader)
    name = name_of(source)
    is_table = graph.assets[reader].type == "dataset"
    fed = _made_from(column, pairs)
    if not is_table:
        # What a chart shows of a table is all that we can tell apart. Other entities take the table whole.
        if fed or not pairs:
            yield None, ""
        return
    yield from ((down, "") for down in fed)
    if not pairs:
        yield None, f"No column lineage says what it reads of {name}."
    elif column in graph.predicates(source, reader):
        yield None, f"Its rows are filtered, joined or grouped on {column} of {name}."
    elif reader in reading_any:
        yield None, f"Its SQL may read columns that it does not name, and so {column} of {name}."
    elif not fed:
        known = graph.assets[source].columns
        if known and (unknown := [up for up, _ in pairs if not graph.had_column(source, up)]):
            yield None, f"Its column lineage is broken: it names {unknown[0]}, which {name} does not have."
        elif graph.had_column(reader, column) and not graph.is_traced(reader, column):
            yield column, f"It has a column {column}, and no lineage says where that comes from."
    if pairs and reader in without_sql and _is_built_by_sql(graph.assets[reader]):
        yield None, f"Its SQL could not be read, and may filter or join on {column} of {name}."


def _is_built_by_sql(asset: Asset) -> bool:
    return platform_of(asset.urn) not in BI_TOOLS and not asset.is_semantic
