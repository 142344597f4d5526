"""Tidies a generated query for a person to read, without changing its result."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.investigation.model_sql.steps import relations_of

WIDTH = 100


def readable(sql: str, dialect: str) -> str:
    """A short query is left as it was written."""
    if "WITH " not in sql and max(map(len, sql.splitlines()), default=0) <= WIDTH:
        return sql
    try:
        query = sqlglot.parse_one(sql, dialect=dialect)
    except (SqlglotError, RecursionError):
        return sql
    for select in list(query.find_all(exp.Select)):
        _drop_noise(select)
    for ctes in list(query.find_all(exp.With)):
        _inline_import_ctes(ctes)
    return query.sql(dialect, pretty=True, max_text_width=WIDTH)


def _drop_noise(select: exp.Select) -> None:
    """Drops `x AS x` and `WHERE TRUE`."""
    for output in select.selects:
        if isinstance(output, exp.Alias) and isinstance(output.this, exp.Column) and output.this.name == output.alias:
            output.replace(output.this)
    where = select.args.get("where")
    if where and where.this == exp.true():
        where.pop()


def _inline_import_ctes(ctes: exp.With) -> None:
    """Replaces each CTE that only lists some columns of one table with that table."""
    query = ctes.parent
    assert query is not None
    for cte in list(ctes.expressions):
        if table := _imported_table(cte.this):
            _inline(cte, table, query)
    if not ctes.expressions:
        ctes.pop()


def _inline(cte: exp.CTE, table: exp.Table, query: exp.Expr) -> None:
    others = [other for other in query.find_all(exp.Table) if other is not table]
    references = [other for other in others if not other.db and other.name == cte.alias]
    if not _is_safe_to_inline(cte, references):
        return
    for reference in references:
        _replace_table(reference, table)
    cte.pop()


def _is_safe_to_inline(cte: exp.CTE, references: list[exp.Table]) -> bool:
    """A nested WITH may reuse the name, and a `SELECT *` would get more columns than before."""
    is_shadowed = sum(other.alias == cte.alias for other in cte.root().find_all(exp.CTE)) > 1
    selects = [reference.find_ancestor(exp.Select) for reference in references]
    return not is_shadowed and all(select is not None and not select.is_star for select in selects)


def _replace_table(reference: exp.Table, table: exp.Table) -> None:
    replacement = table.copy()
    replacement.set("alias", reference.args.get("alias") or exp.TableAlias(this=reference.this))
    if replacement.alias == replacement.name:
        replacement.set("alias", None)
    reference.replace(replacement)


def _imported_table(select: exp.Expr) -> exp.Table | None:
    """The table in `SELECT a, b FROM table`. None for any other query."""
    if not isinstance(select, exp.Select) or not all(isinstance(output, exp.Column) for output in select.selects):
        return None
    clauses = {name for name, value in select.args.items() if value}
    if clauses - {"expressions"} != {"from_"}:
        return None
    [table] = relations_of(select)
    is_named = isinstance(table.this, exp.Identifier) and not table.args.get("pivots")
    return table if isinstance(table, exp.Table) and is_named else None
