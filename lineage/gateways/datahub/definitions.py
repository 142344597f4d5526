"""The SQL behind datasets: when it changed, and which columns it filters or joins on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.graph import Graph
from lineage.core.observations import Change
from lineage.core.snapshot import Asset, Predicate
from lineage.core.types import dialect_of
from lineage.core.urns import column_name, name_of, platform_of, split_field
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.sql_history import read_view_sql
from lineage.gateways.datahub.whole_rows import has_positions, is_union_all, reads_unnamed_columns
from lineage.gateways.definitions.versions import LONGEST_SQL

# How OpenLineage's transformations arrive in DataHub.
SELECTING = re.compile(r"^(INDIRECT:)?(FILTER|JOIN)$|INDIRECT:(FILTER|JOIN)\b", re.IGNORECASE)


def read_definition_changes(catalog: Catalog, assets: Iterable[Asset], *, since: int, at: int) -> list[Change]:
    changes = []
    for versions in read_view_sql(catalog, assets, since=since).values():
        for older, newer in pairwise(versions):
            is_changed = (older.template or older.sql).split() != (newer.template or newer.sql).split()
            if is_changed and older.source == newer.source and newer.first_seen <= at:
                after = min(older.last_seen, newer.first_seen)
                changes.append(
                    Change(newer.asset, "definition", after, newer.first_seen, newer.actor, "Its SQL changed")
                )
    return changes


class Selection(NamedTuple):
    predicates: set[Predicate]
    # The assets whose SQL was there and could be parsed, or whose lineage names its filters.
    understood: set[str]
    # The assets whose SQL may read columns that it does not name.
    reading_any: set[str]


def read_predicates(catalog: Catalog, graph: Graph, urns: Iterable[str]) -> set[Predicate]:
    return read_selection(catalog, graph, urns).predicates


def read_selection(catalog: Catalog, graph: Graph, urns: Iterable[str]) -> Selection:
    """From a view's or model's SQL, the query behind its lineage, and lineage that says so itself."""
    owners = {name: urn for urn in urns if graph.assets[urn].type == "dataset" for name in graph.assets[urn].urns}
    aspects = _read(catalog, "dataset", sorted(owners), "viewProperties", "upstreamLineage")
    lineages = {name: found.get("upstreamLineage", {}).get("value", {}) for name, found in aspects.items()}
    behind = {
        name: {edge["query"] for edge in value.get("upstreams", ()) if "query" in edge}
        for name, value in lineages.items()
    }
    queries = _read(catalog, "query", sorted(set().union(*behind.values())), "queryProperties")
    predicates: set[Predicate] = set()
    understood: set[str] = set()
    reading_any: set[str] = set()
    for name, found in aspects.items():
        urn = owners[name]
        view = found.get("viewProperties", {}).get("value", {})
        inputs = [graph.assets[source] for source in graph.inputs(urn)]
        statements = [
            queries[query]["queryProperties"]["value"]["statement"]["value"]
            for query in behind[name]
            if query in queries
        ]
        # dbt keeps its template in the first, and the compiled SQL in the second.
        for sql in (*statements, view.get("formattedViewLogic") or view.get("viewLogic") or ""):
            understood.update([urn] if _parsed(sql, platform_of(urn)) else ())
            if may_read_any_column(sql, platform_of(urn), inputs):
                reading_any.add(urn)
            predicates.update(
                Predicate(source, urn, column) for source, column in selecting_columns(sql, platform_of(urn), inputs)
            )
        for mapping in lineages[name].get("fineGrainedLineages", ()):
            understood.update([urn] if SELECTING.search(mapping.get("transformOperation", "")) else ())
            fields = (
                map(split_field, mapping.get("upstreams", ()))
                if SELECTING.search(mapping.get("transformOperation", ""))
                else ()
            )
            predicates.update(
                Predicate(one.urn, urn, field[1])
                for field in fields
                for one in inputs
                if field and field[0] in one.urns
            )
    return Selection(predicates, understood, reading_any)


def _parsed(sql: str, platform: str) -> exp.Expr | None:
    """A template, or a statement that sqlglot only passes on, is not understood."""
    try:
        tree = sqlglot.parse_one(sql, dialect=dialect_of(platform)) if 0 < len(sql) <= LONGEST_SQL else None
    except (SqlglotError, RecursionError):
        return None
    return tree if tree and tree.find(exp.Select, exp.Merge, exp.Update) else None


def may_read_any_column(sql: str, platform: str, inputs: Sequence[Asset]) -> bool:
    """As `to_jsonb(t)`, `HASH(*)` and a NATURAL JOIN do. SQL that does not parse says nothing."""
    tree = _parsed(sql, platform)
    if tree is None:
        return False
    ctes = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}

    def columns_of(table: exp.Table) -> set[str]:
        if not table.db and table.name.casefold() in ctes:
            return set()
        named = _inputs_named(table, inputs)
        # A nested field is listed by its path.
        return {column.name.partition(".")[0] for asset in inputs if asset.urn in named for column in asset.columns}

    return reads_unnamed_columns(tree, columns_of)


def selecting_columns(sql: str, platform: str, inputs: Sequence[Asset]) -> Iterator[tuple[str, str]]:
    """The inputs' columns that choose, join, group or rank rows. SQL that does not parse has none."""
    tree = _parsed(sql, platform)
    if tree is None:
        return
    # Each subquery may use an alias afresh. None stands for what is not an input, such as a CTE.
    by_alias: dict[str, set[str | None]] = defaultdict(set)
    for one in tree.find_all(exp.Table):
        by_alias[one.alias_or_name.casefold()].update(_inputs_named(one, inputs) or [None])
    joins = list(tree.find_all(exp.Join))
    named = [(column.table, column.name) for column in _choosing_columns(tree)]
    for table, name in (*named, *(("", one.name) for join in joins for one in join.args.get("using") or ())):
        column = column_name(name)
        owners = by_alias.get(table.casefold(), {None})
        # Behind a CTE or without a qualifier, it is any input's that has such a column.
        for asset in (asset for asset in inputs if None in owners or asset.urn in owners):
            if owners == {asset.urn} or not asset.columns or any(one.name == column for one in asset.columns):
                yield asset.urn, column


def _choosing_columns(tree: exp.Expr) -> list[exp.Column]:
    """With those that they are made from under another name."""
    conditions: list[exp.Expr] = list(tree.find_all(exp.Where, exp.Group, exp.Having, exp.Qualify))
    conditions += [node.args["on"] for node in tree.find_all(exp.Join, exp.Merge) if node.args.get("on")]
    conditions += [join.args["match_condition"] for join in tree.find_all(exp.Join) if join.args.get("match_condition")]
    # An array that is unnested decides how many rows there are.
    conditions += tree.find_all(exp.Connect, exp.Unnest, exp.Explode)
    for select in tree.find_all(exp.Select):
        conditions += _choosing_outputs(select)
        conditions += select.args.get("windows") or ()
    for query in tree.find_all(exp.Select, exp.SetOperation, exp.Subquery):
        conditions += _ranking_keys(query)
    for operation in tree.find_all(exp.SetOperation):
        if not is_union_all(operation):
            conditions += _outputs(operation)
    made_from: dict[str, list[exp.Column]] = defaultdict(list)
    for alias in tree.find_all(exp.Alias):
        made_from[alias.alias.casefold()] += alias.find_all(exp.Column)
    for name, output in _named_by_position(tree):
        made_from[name.casefold()] += output.find_all(exp.Column)
    columns = [column for condition in conditions for column in condition.find_all(exp.Column)]
    return Walk(columns, lambda column: made_from[column.name.casefold()]).visited


def _choosing_outputs(select: exp.Select) -> list[exp.Expr]:
    """What DISTINCT, or a GROUP BY of positions or of ALL chooses rows by."""
    distinct = select.args.get("distinct")
    group = select.args.get("group")
    found = [distinct.args["on"]] if distinct and distinct.args.get("on") else list(select.selects if distinct else ())
    if distinct and distinct.args.get("on") and has_positions(distinct.args["on"]):
        found += select.selects
    if group:
        places = {int(key.name) for key in group.expressions if key.is_int}
        for place, output in enumerate(select.selects, 1):
            if place in places or (group.args.get("all") and not output.find(exp.AggFunc)):
                found.append(output)
    return found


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


def _inputs_named(table: exp.Table, inputs: Sequence[Asset]) -> list[str]:
    """Those whose names agree with it furthest from the end: `raw.orders` is not `staging.orders`."""
    spelt = ".".join(part.name for part in table.parts).casefold().split(".")[::-1]
    agreed = {
        asset.urn: len(list(takewhile(bool, map(eq, spelt, name_of(asset.urn).casefold().split(".")[::-1]))))
        for asset in inputs
    }
    best = max(agreed.values(), default=0)
    return [urn for urn, parts in agreed.items() if parts == best > 0]


def _read(catalog: Catalog, kind: str, urns: Sequence[str], *aspects: str) -> dict[str, Json]:
    batches = catalog.each(
        lambda chunk: catalog.permitted_aspects(kind, dict.fromkeys(chunk, dict.fromkeys(aspects, 0)))[0], chunks(urns)
    )
    return {urn: found for batch in batches for urn, found in batch.items()}
