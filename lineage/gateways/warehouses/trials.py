"""Measuring a check on the rows that a query would give. Nothing is built, and only aggregates come back."""

import re
from dataclasses import replace

from sqlglot import exp

from lineage.core.reproduce import FIGURES
from lineage.fixes.goals import Goal, Measurement
from lineage.gateways.warehouses.conditions import condition, violation
from lineage.gateways.warehouses.failures import Refused
from lineage.gateways.warehouses.queries import select
from lineage.gateways.warehouses.session import Session
from lineage.gateways.warehouses.tables import Table


def measure(session: Session, table: Table, query: exp.Query, goal: Goal, partition_filter: str) -> Measurement:
    """`table` is what the query last built, for its columns' spelling and types. Raises ProbeFailure."""
    rows = replace(table, quoted=f"({table.dialect.sql(query)}) AS candidate")
    values = ["COUNT(*)", *_aggregates(rows, query, goal)]
    where = condition(rows, partition_filter) if partition_filter else ""
    sql = table.dialect.sql(select(values, rows.quoted, where, goal.where))
    try:
        # A dry run first: its error can be shown, while a scan's error may quote a row.
        session.dry_run(sql)
        [answer] = session.scan(sql)
    except Refused as refusal:
        return Measurement(sql=sql, error=str(refusal))
    value = answer[1] if goal.figure or goal.check else None
    return Measurement(sql=sql, rows=int(answer[0]), value=None if value is None else float(value))


def _aggregates(table: Table, query: exp.Query, goal: Goal) -> list[str]:
    if goal.check and goal.check.unique:
        column = table.column(goal.check.column).quoted
        return [f"COUNT({column}) - COUNT(DISTINCT {column})"]
    if goal.check:
        return [f"COUNT(CASE WHEN {violation(table, goal.check)} THEN 1 END)"]
    if goal.figure:
        return [FIGURES[goal.figure][1].replace("?", _qualified_column(table, goal.column) if goal.column else "")]
    # Every output is counted: a warehouse may skip computing an unused column, which would hide its errors.
    columns = [f"candidate.{table.dialect.sql(name)}" for name in _output_names(query)]
    columns += [_qualified_column(table, name) for name in goal.columns]
    return [f"COUNT({column})" for column in columns]


def _output_names(query: exp.Query) -> list[exp.Identifier]:
    outputs = [output for output in query.selects if isinstance(output, exp.Alias | exp.Column)]
    names = [output.args.get("alias") or output.this for output in outputs]
    return [name for name in names if isinstance(name, exp.Identifier)]


def _qualified_column(table: Table, name: str) -> str:
    """Qualified, since SQLite takes a bare quoted name that it does not know for a string."""
    if name in table.columns:
        return f"candidate.{table.columns[name].quoted}"
    return f"candidate.{name if re.fullmatch('[a-z_][a-z0-9_]*', name) else table.dialect.quote(name)}"
