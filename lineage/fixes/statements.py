"""The one query in a file that a trial may run."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.fixes.templates import Unrenderable

WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)


def single_select(sql: str, dialect: str) -> exp.Query:
    """Of `CREATE ... AS SELECT` and `INSERT ... SELECT`, only the SELECT."""
    try:
        statements = [one for one in sqlglot.parse(sql, dialect=dialect) if one and not isinstance(one, exp.Semicolon)]
    except (SqlglotError, RecursionError):
        raise Unrenderable("its SQL cannot be parsed, so it is not known to only read") from None
    query = statements[0] if len(statements) == 1 else None
    # A list of columns would name the output differently from the SELECT.
    if isinstance(query, exp.Create | exp.Insert) and isinstance(query.this, exp.Table) and not query.ctes:
        query = query.expression
    if not isinstance(query, exp.Query) or query.find(*WRITES):
        raise Unrenderable("it is not a single SELECT")
    return query


def unknown_functions(query: exp.Query) -> set[str]:
    """Those that are not standard SQL. One may act, as `pg_terminate_backend` does, even in a read-only session."""
    return {function.name.casefold() for function in query.find_all(exp.Anonymous)}
