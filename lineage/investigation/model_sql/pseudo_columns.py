"""Following SQL that reads BigQuery's wildcard tables, and pseudo-columns such as _TABLE_SUFFIX."""

import re
from collections.abc import Collection

from msgspec.structs import replace
from sqlglot import exp

from lineage.investigation.model_sql.steps import Step, relations_of
from lineage.sql.names import PSEUDO_COLUMNS
from lineage.sql.quoting import identifier

# Such as events_20*, the usual way to leave out events_intraday_20260301.
NARROWED_WILDCARD = re.compile(r"(.*\D)(\d{1,7})\*")


def widen_wildcards(query: exp.Query) -> None:
    """Makes a SELECT from events_20* one from events_*, which is the table that we know, with the same result."""
    for select in list(query.find_all(exp.Select)):
        relations = relations_of(select)
        if len(relations) != 1 or not isinstance(relations[0], exp.Table):
            continue
        if narrowed := NARROWED_WILDCARD.fullmatch(relations[0].name):
            prefix, digits = narrowed.groups()
            relations[0].set("this", identifier(f"{prefix}*"))
            _shorten_suffixes(select, len(digits))
            select.where(exp.column("_table_suffix").like(f"{digits}%"), copy=False)


def _shorten_suffixes(select: exp.Select, by: int) -> None:
    for column in list(select.find_all(exp.Column)):
        if column.name == "_table_suffix" and column.parent_select is select:
            shortened: exp.Expr = exp.Substring(this=column.copy(), start=exp.Literal.number(by + 1))
            is_output = column.parent is select
            column.replace(exp.alias_(shortened, column.name) if is_output else shortened)


def rename_pseudo_columns(query: exp.Query) -> set[str]:
    """Gives them our names, and returns those. The query's names must be in lower case already."""
    renamed = set()
    for name in query.find_all(exp.Identifier):
        if ours := PSEUDO_COLUMNS.get(name.name):
            name.set("this", ours)
            renamed.add(ours)
    return renamed


def show_as_model_sees_it(step: Step, pseudo_columns: Collection[str]) -> None:
    """Gives a source the pseudo-columns that a model names, and the rows of all the tables that its wildcard fits."""
    if step.table is None or step.query is not None:
        return
    # With fewer rows than the model got, the model would seem to differ from its SQL.
    step.table = replace(step.table, only_shards="")
    for column in step.table.pseudo_columns:
        if column.name in pseudo_columns:
            step.add_pseudo_column(column)
