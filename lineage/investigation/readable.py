"""A generated query, tidied for a person to read. It gives the same rows."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.investigation.steps import relations_of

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
        _drop_imports(ctes)
    return query.sql(dialect, pretty=True, max_text_width=WIDTH)


def _drop_noise(select: exp.Select) -> None:
    for output in select.selects:
        if isinstance(output, exp.Alias) and isinstance(output.this, exp.Column) and output.this.name == output.alias:
            output.replace(output.this)
    where = select.args.get("where")
    if where and where.this == exp.true():
        where.pop()


def _drop_imports(ctes: exp.With) -> None:
    """A CTE that only lists some columns of one table gives way to that table."""
    query = ctes.parent
    assert query is not None
    for cte in list(ctes.expressions):
        table = _only_table(cte.this)
        if table is None:
            continue
        readers = [
            one for one in query.find_all(exp.Table) if not one.db and one.name == cte.alias and one is not table
        ]
        # A reader that takes all its columns would get more of them, and a nested WITH may reuse the name.
        selects = [one.find_ancestor(exp.Select) for one in readers]
        is_shadowed = sum(other.alias == cte.alias for other in query.root().find_all(exp.CTE)) > 1
        if is_shadowed or any(select is None or select.is_star for select in selects):
            continue
        for reader in readers:
            replacement = table.copy()
            replacement.set("alias", reader.args.get("alias") or exp.TableAlias(this=reader.this))
            if replacement.alias == replacement.name:
                replacement.set("alias", None)
            reader.replace(replacement)
        cte.pop()
    if not ctes.expressions:
        ctes.pop()


def _only_table(select: exp.Expr) -> exp.Table | None:
    if not isinstance(select, exp.Select) or not all(isinstance(output, exp.Column) for output in select.selects):
        return None
    has_clauses = any(value for name, value in select.args.items() if name not in ("expressions", "from_"))
    relations = relations_of(select)
    if has_clauses or len(relations) != 1 or not isinstance(relations[0], exp.Table):
        return None
    return (
        relations[0] if isinstance(relations[0].this, exp.Identifier) and not relations[0].args.get("pivots") else None
    )
