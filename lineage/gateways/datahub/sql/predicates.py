"""Which columns the SQL behind a dataset filters or joins on. Column lineage leaves those out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.capacities import dialect_of
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset, Predicate
from lineage.core.urns import column_name, name_of, platform_of, split_field
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.sql.whole_rows import has_positions, is_union_all, reads_unnamed_columns
from lineage.gateways.definitions.versions import MAX_SQL_LENGTH

# How OpenLineage's transformations arrive in DataHub.
FILTER_OR_JOIN = re.compile(r"^(INDIRECT:)?(FILTER|JOIN)$|INDIRECT:(FILTER|JOIN)\b", re.IGNORECASE)


class Selection(NamedTuple):
    predicates: set[Predicate]
    # The assets whose SQL was there and could be parsed, or whose lineage names its filters.
    understood: set[str]
    # The assets whose SQL may read columns that it does not name.
    reading_any: set[str]


def read_predicates(catalog: Catalog, graph: Graph, urns: Iterable[str]) -> set[Predicate]:
    return read_selection(catalog, graph, urns).predicates


def read_selection(catalog: Catalog, graph: Graph, urns: Iterable[str]) -> Selection:
    """Reads each view's or model's SQL, the queries behind its lineage, and lineage that marks filters itself."""
    owners = {name: urn for urn in urns if graph.assets[urn].type == "dataset" for name in graph.assets[urn].urns}
    aspects = _read_aspects(catalog, "dataset", sorted(owners), "viewProperties", "upstreamLineage")
    query_urns = set().union(*map(_query_urns, aspects.values()))
    queries = _read_aspects(catalog, "query", sorted(query_urns), "queryProperties")
    selection = Selection(predicates=set(), understood=set(), reading_any=set())
    for name, dataset in aspects.items():
        urn = owners[name]
        inputs = [graph.assets[source] for source in graph.inputs(urn)]
        for sql in _statements(dataset, queries):
            _add_sql(selection, urn, sql, inputs)
        for mapping in _lineage(dataset).get("fineGrainedLineages", ()):
            _add_column_mapping(selection, urn, mapping, inputs)
    return selection


def _lineage(dataset: Json) -> Json:
    lineage: Json = dataset.get("upstreamLineage", {}).get("value", {})
    return lineage


def _query_urns(dataset: Json) -> set[str]:
    return {edge["query"] for edge in _lineage(dataset).get("upstreams", ()) if "query" in edge}


def _statements(dataset: Json, queries: dict[str, Json]) -> list[str]:
    statements = [
        queries[query]["queryProperties"]["value"]["statement"]["value"]
        for query in _query_urns(dataset)
        if query in queries
    ]
    view = dataset.get("viewProperties", {}).get("value", {})
    # dbt keeps the compiled SQL in `formattedViewLogic`, and its template in `viewLogic`.
    return [*statements, view.get("formattedViewLogic") or view.get("viewLogic") or ""]


def _add_sql(selection: Selection, urn: str, sql: str, inputs: Sequence[Asset]) -> None:
    platform = platform_of(urn)
    if _parse(sql, platform):
        selection.understood.add(urn)
    if may_read_any_column(sql, platform, inputs):
        selection.reading_any.add(urn)
    for source, column in selecting_columns(sql, platform, inputs):
        selection.predicates.add(Predicate(source, urn, column))


def _add_column_mapping(selection: Selection, urn: str, mapping: Json, inputs: Sequence[Asset]) -> None:
    if not FILTER_OR_JOIN.search(mapping.get("transformOperation", "")):
        return
    selection.understood.add(urn)
    for dataset, column in filter(None, map(split_field, mapping.get("upstreams", ()))):
        selection.predicates.update(Predicate(source.urn, urn, column) for source in inputs if dataset in source.urns)


def _parse(sql: str, platform: str) -> exp.Expr | None:
    """None for a template, and for a statement that sqlglot passes through without understanding it."""
    try:
        tree = sqlglot.parse_one(sql, dialect=dialect_of(platform)) if 0 < len(sql) <= MAX_SQL_LENGTH else None
    except (SqlglotError, RecursionError):
        return None
    return tree if tree and tree.find(exp.Select, exp.Merge, exp.Update) else None


def may_read_any_column(sql: str, platform: str, inputs: Sequence[Asset]) -> bool:
    """True for SQL such as `to_jsonb(t)`, `HASH(*)` or a NATURAL JOIN. False for SQL that does not parse."""
    tree = _parse(sql, platform)
    if tree is None:
        return False
    ctes = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}

    def columns_of(table: exp.Table) -> set[str]:
        if not table.db and table.name.casefold() in ctes:
            return set()
        named = _matching_inputs(table, inputs)
        # A nested field is listed by its path.
        return {column.name.partition(".")[0] for asset in inputs if asset.urn in named for column in asset.columns}

    return reads_unnamed_columns(tree, columns_of)


def selecting_columns(sql: str, platform: str, inputs: Sequence[Asset]) -> Iterator[tuple[str, str]]:
    """The inputs' columns that filter, join, group or rank rows. SQL that does not parse has none."""
    tree = _parse(sql, platform)
    if tree is None:
        return
    # Subqueries may reuse an alias, so one alias can have several owners. None stands for a non-input, such as a CTE.
    owners_by_alias: dict[str, set[str | None]] = defaultdict(set)
    for table in tree.find_all(exp.Table):
        owners_by_alias[table.alias_or_name.casefold()].update(_matching_inputs(table, inputs) or [None])
    for qualifier, name in _row_choosing_references(tree):
        column = column_name(name)
        owners = owners_by_alias.get(qualifier.casefold(), {None})
        for asset in inputs:
            if _may_own_column(asset, column, owners):
                yield asset.urn, column


def _may_own_column(asset: Asset, name: str, owners: set[str | None]) -> bool:
    if owners == {asset.urn}:
        return True
    # Behind a CTE or without a qualifier, the column may belong to any input that has one of that name.
    is_candidate = None in owners or asset.urn in owners
    return is_candidate and (not asset.columns or any(column.name == name for column in asset.columns))


def _row_choosing_references(tree: exp.Expr) -> list[tuple[str, str]]:
    """The qualifier and name of each column that decides which rows there are."""
    references = [(column.table, column.name) for column in _row_choosing_columns(tree)]
    for join in tree.find_all(exp.Join):
        references += [("", key.name) for key in join.args.get("using") or ()]
    return references


def _row_choosing_columns(tree: exp.Expr) -> list[exp.Column]:
    """The columns in row-choosing clauses, and the columns that those are computed from under another name."""
    made_from: dict[str, list[exp.Column]] = defaultdict(list)
    for alias in tree.find_all(exp.Alias):
        made_from[alias.alias.casefold()] += alias.find_all(exp.Column)
    for name, output in _named_by_position(tree):
        made_from[name.casefold()] += output.find_all(exp.Column)
    columns = [column for clause in _row_choosing_clauses(tree) for column in clause.find_all(exp.Column)]
    return Walk(columns, lambda column: made_from[column.name.casefold()]).visited


def _row_choosing_clauses(tree: exp.Expr) -> list[exp.Expr]:
    clauses: list[exp.Expr] = list(tree.find_all(exp.Where, exp.Group, exp.Having, exp.Qualify))
    clauses += [node.args["on"] for node in tree.find_all(exp.Join, exp.Merge) if node.args.get("on")]
    clauses += [join.args["match_condition"] for join in tree.find_all(exp.Join) if join.args.get("match_condition")]
    # An array that is unnested decides how many rows there are.
    clauses += tree.find_all(exp.Connect, exp.Unnest, exp.Explode)
    for select in tree.find_all(exp.Select):
        clauses += _distinct_keys(select)
        clauses += _implicit_group_keys(select)
        clauses += select.args.get("windows") or ()
    for query in tree.find_all(exp.Select, exp.SetOperation, exp.Subquery):
        clauses += _ranking_keys(query)
    for operation in tree.find_all(exp.SetOperation):
        if not is_union_all(operation):
            clauses += _outputs(operation)
    return clauses


def _distinct_keys(select: exp.Select) -> list[exp.Expr]:
    distinct = select.args.get("distinct")
    if not distinct:
        return []
    keys = distinct.args.get("on")
    if not keys:
        return list(select.selects)
    return [keys, *select.selects] if has_positions(keys) else [keys]


def _implicit_group_keys(select: exp.Select) -> list[exp.Expr]:
    """The outputs that `GROUP BY 1, 2` or `GROUP BY ALL` groups by."""
    group = select.args.get("group")
    if not group:
        return []
    positions = {int(key.name) for key in group.expressions if key.is_int}
    return [
        output
        for position, output in enumerate(select.selects, 1)
        if position in positions or (group.args.get("all") and not output.find(exp.AggFunc))
    ]


def _ranking_keys(query: exp.Query) -> list[exp.Expr]:
    """What it is ordered by, if that decides which rows are kept."""
    order = query.args.get("order")
    if not order or not any(query.args.get(clause) for clause in ("distinct", "limit", "offset")):
        return []
    return [order, *_outputs(query)] if has_positions(order) else [order]


def _branches(query: exp.Expr) -> list[exp.Select]:
    branches = []
    # A long chain of unions is too deep for recursion.
    waiting = [query]
    while waiting:
        node = waiting.pop().unnest()
        if isinstance(node, exp.SetOperation):
            waiting += [node.right, node.left]
        elif isinstance(node, exp.Select):
            branches.append(node)
    return branches


def _outputs(query: exp.Expr) -> list[exp.Expr]:
    return [output for branch in _branches(query) for output in branch.selects]


def _named_by_position(tree: exp.Expr) -> Iterator[tuple[str, exp.Expr]]:
    """The outputs that get their names from a list, as in `WITH t (a, b)`, or from a union's first branch."""
    for node in tree.find_all(exp.CTE, exp.Subquery, exp.Lateral):
        for branch in _branches(node.this):
            yield from zip(node.alias_column_names, branch.selects, strict=False)
    for operation in tree.find_all(exp.SetOperation):
        if isinstance(operation.parent, exp.SetOperation):
            continue
        branches = _branches(operation)
        for branch in branches[1:]:
            yield from zip((output.alias_or_name for output in branches[0].selects), branch.selects, strict=False)


def _matching_inputs(table: exp.Table, inputs: Sequence[Asset]) -> list[str]:
    """The inputs whose names share the most trailing parts with the table's: `raw.orders` is not `staging.orders`."""
    table_name = ".".join(part.name for part in table.parts)
    shared = {asset.urn: _shared_trailing_parts(table_name, name_of(asset.urn)) for asset in inputs}
    best = max(shared.values(), default=0)
    return [urn for urn, parts in shared.items() if parts == best and best > 0]


def _shared_trailing_parts(name: str, other: str) -> int:
    matches = map(eq, reversed(name.casefold().split(".")), reversed(other.casefold().split(".")))
    return len(list(takewhile(bool, matches)))


def _read_aspects(catalog: Catalog, kind: str, urns: Sequence[str], *names: str) -> dict[str, Json]:
    def read(chunk: Sequence[str]) -> dict[str, Json]:
        return catalog.permitted_aspects(kind, dict.fromkeys(chunk, dict.fromkeys(names, 0)))[0]

    return {urn: aspects for batch in catalog.map_concurrently(read, chunks(urns)) for urn, aspects in batch.items()}
