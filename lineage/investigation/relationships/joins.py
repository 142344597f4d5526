"""The joins of the read set, and which of a table's columns is its own key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from lineage.investigation.model_sql.origins import is_aggregated, origins, time_form_of, upstream_columns
from lineage.investigation.model_sql.read_set import ReadSet
from lineage.investigation.model_sql.steps import Step, Use, conditions_of, conjuncts, relations_of
from lineage.investigation.wording import short_name
from lineage.sql.names import is_key_name, names_table

VALID_TO_NAME = re.compile(r"(to|end|until|thru|expir\w*)(_?(at|on|date|ts|time))?$")


@dataclass(frozen=True)
class Side:
    """One of the two tables of a join."""

    step: Step
    alias: str
    # The columns that must equal the other side's keys, in the same order.
    keys: tuple[str, ...]
    # Every column of this side that the condition reads.
    columns: tuple[str, ...]
    # The columns that must equal those of a third table.
    other_keys: tuple[str, ...] = ()

    @property
    def whole_key(self) -> list[Use]:
        return [origin for key in (*self.keys, *self.other_keys) for origin in origins(Use(self.step, key))]

    @property
    def origins(self) -> list[Use]:
        return [origin for key in self.keys for origin in origins(Use(self.step, key))]

    @property
    def name(self) -> str:
        """The name to show. A CTE that reads only one model is called by that model's name."""
        step = self.step
        while "__" in step.name and step.table is None and len(step.inputs) == 1 and not step.is_recursive:
            [step] = step.inputs.values()
        return short_name(step.asset)

    @property
    def validity(self) -> tuple[str, str] | None:
        """For a slowly changing dimension: the valid-from and valid-to columns that the condition reads."""
        times = [column for column in self.columns if column not in self.keys and time_form_of(Use(self.step, column))]
        times.sort(key=lambda column: bool(VALID_TO_NAME.search(column)))
        return (times[0], times[1]) if len(times) == 2 else None

    @property
    def is_by_day(self) -> bool:
        return any(time_form_of(origin) for origin in self.origins)

    @property
    def is_grouped(self) -> bool:
        """Whether its keys come from a grouping, as in totals by customer. Such a table is not a lookup table."""
        start = Use(self.step, self.keys[0])
        return is_aggregated(start) or any(use.step.is_grouped for use in upstream_columns(start))


@dataclass(frozen=True)
class Join:
    step: Step
    left: Side
    right: Side
    condition: exp.Expr
    is_inner: bool
    # Nothing but equal keys decides a match.
    is_plain: bool
    # It is an IN or an EXISTS, which may be meant to keep only a few rows.
    is_filter: bool = False


def joins_of(read_set: ReadSet) -> list[Join]:
    joins: dict[tuple[Side, Side], Join] = {}
    for step in read_set.columns:
        for branch in step.branches:
            for join in (*_joins_in(step, branch), *_filters_in(step, branch)):
                joins.setdefault((join.left, join.right), join)
    return list(joins.values())


def guess_primary_key(step: Step, read_set: ReadSet) -> str | None:
    """Guesses a source's primary key from the names, order and use of its columns. Its values are checked later."""
    table = short_name(step.asset).casefold()
    candidates = [column for column in step.columns if _may_be_key(Use(step, column), read_set)]
    for column in candidates:
        if names_table(column, table):
            return column
    first = next((column for column in step.columns if not column.startswith("_")), "")
    return first if first in candidates and not _names_another_source(Use(step, first), read_set) else None


def _may_be_key(use: Use, read_set: ReadSet) -> bool:
    return (is_key_name(use.column) or use in read_set.joined) and not time_form_of(use)


def _names_another_source(use: Use, read_set: ReadSet) -> bool:
    others = [source for source in read_set.sources if source is not use.step]
    return any(names_table(use.column, short_name(source.asset).casefold()) for source in others)


def is_looked_up(side: Side, other: Side, read_set: ReadSet) -> bool:
    """Whether `side` is the parent: it is joined by its primary key, and `other` refers to that."""
    own_keys = _primary_keys(side, read_set)
    if not own_keys:
        return False
    other_keys = _primary_keys(other, read_set)
    if not other_keys:
        return True
    if {key.step for key in own_keys} & {key.step for key in other_keys}:
        return False
    # If two tables share a primary key, the parent is the one that the key is named after.
    return _is_named_after_table(own_keys) and not _is_named_after_table(other_keys)


def _primary_keys(side: Side, read_set: ReadSet) -> list[Use]:
    return [origin for origin in side.origins if origin.column == guess_primary_key(origin.step, read_set)]


def _is_named_after_table(keys: list[Use]) -> bool:
    return any(names_table(key.column, short_name(key.step.asset).casefold()) for key in keys)


def tables_of(step: Step, select: exp.Select) -> dict[str, Step]:
    """The steps that one of this step's SELECTs reads, by alias."""
    tables = {}
    for relation in relations_of(select):
        if isinstance(relation, exp.Table) and relation.name in step.inputs:
            tables[relation.alias_or_name] = step.inputs[relation.name]
    return tables


def _filters_in(step: Step, select: exp.Select) -> Iterator[Join]:
    """`key IN (SELECT …)` and `EXISTS (…)` drop the rows without a match, as an inner join does."""
    outer = tables_of(step, select)
    for test in conditions_of(select, "where"):
        subquery = test.find(exp.Select) if isinstance(test, exp.In | exp.Exists) else None
        if subquery is None:
            continue
        inner = tables_of(step, subquery)
        if len(inner) != 1 or not inner.keys().isdisjoint(outer):
            continue
        [right] = inner
        parts = _subquery_conditions(test, subquery)
        for left in outer:
            if join := _filter_between(step, outer | inner, left, right, parts):
                yield join


def _subquery_conditions(test: exp.Expr, subquery: exp.Select) -> list[exp.Expr]:
    if isinstance(test, exp.In):
        return [test.this.copy().eq(subquery.selects[0].unalias().copy())]
    return conditions_of(subquery, "where")


def _filter_between(step: Step, tables: dict[str, Step], left: str, right: str, parts: list[exp.Expr]) -> Join | None:
    keys_by_part = {}
    for part in parts:
        if pair := _equal_keys(part, left, right):
            keys_by_part[part] = pair
    if not keys_by_part or any(part.find(exp.AggFunc, exp.Query) for part in keys_by_part):
        return None
    condition = exp.and_(*keys_by_part)
    left_keys, right_keys = zip(*keys_by_part.values(), strict=True)
    left_side = _side(tables[left], left, left_keys, condition)
    right_side = _side(tables[right], right, right_keys, condition)
    return Join(step, left_side, right_side, condition, is_inner=True, is_plain=False, is_filter=True)


def _joins_in(step: Step, select: exp.Select) -> Iterator[Join]:
    """One Join for each pair of tables that a JOIN clause links by equal keys."""
    tables = tables_of(step, select)
    aliases = list(tables)
    for clause in select.args.get("joins") or ():
        right = clause.this.alias_or_name
        if right not in tables:
            continue
        # Old-style SQL lists its tables with commas, and joins them in the WHERE.
        on = clause.args.get("on")
        conditions = conjuncts(on) if on else conditions_of(select, "where")
        for left in aliases[: aliases.index(right)]:
            if join := _join_between(step, tables, left, clause, conditions):
                yield join


def _join_between(
    step: Step, tables: dict[str, Step], left: str, clause: exp.Join, conditions: list[exp.Expr]
) -> Join | None:
    right = clause.this.alias_or_name
    parts = [part for part in conditions if _is_between(part, left, right)]
    pairs = list(filter(None, (_equal_keys(part, left, right) for part in parts)))
    if not pairs:
        return None
    condition = exp.and_(*parts)
    left_keys, right_keys = zip(*pairs, strict=True)
    left_side = _side(tables[left], left, left_keys, condition)
    right_side = _side(tables[right], right, right_keys, condition)
    if clause.args.get("on"):
        with_other_tables = [part for part in conditions if part not in parts]
        right_side = replace(right_side, other_keys=tuple(_columns_in_equalities(with_other_tables, right)))
    is_plain = len(pairs) == len(conditions)
    return Join(step, left_side, right_side, condition, is_inner=not clause.side, is_plain=is_plain)


def _columns_in_equalities(parts: list[exp.Expr], alias: str) -> Iterator[str]:
    for part in parts:
        if isinstance(part, exp.EQ):
            yield from (column.name for column in part.find_all(exp.Column) if column.table == alias)


def _is_between(part: exp.Expr, left: str, right: str) -> bool:
    """Whether this part of a condition reads the right table, and no other table except the left."""
    tables = {column.table for column in part.find_all(exp.Column)}
    return right in tables and tables <= {left, right} and part.find(exp.Query) is None


def _equal_keys(part: exp.Expr, left: str, right: str) -> tuple[str, str] | None:
    """For `left.a = right.b`, in either order: the names `a` and `b`."""
    if not isinstance(part, exp.EQ):
        return None
    by_table = {}
    for operand in (part.left, part.right):
        columns = {(column.table, column.name) for column in operand.find_all(exp.Column)}
        if len(columns) != 1:
            return None
        table, name = columns.pop()
        by_table[table] = name
    return (by_table[left], by_table[right]) if by_table.keys() == {left, right} else None


def _side(step: Step, alias: str, keys: tuple[str, ...], condition: exp.Expr) -> Side:
    columns = dict.fromkeys(column.name for column in condition.find_all(exp.Column) if column.table == alias)
    return Side(step, alias, keys, tuple(columns))
