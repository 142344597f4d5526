"""Compiled SQL: what it says whatever its layout, and carrying a change of its template over to it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.fixes.merging import undo, words
from lineage.fixes.rendering import STAND_IN
from lineage.fixes.result import NoDraft
from lineage.fixes.templates import TAG


def parse_statement(sql: str, dialect: str | None) -> exp.Expr | None:
    """Of `CREATE ... AS SELECT` and `INSERT ... SELECT`, only the SELECT. None unless it is one statement."""
    try:
        trees = sqlglot.parse(sql, dialect=dialect)
    except (SqlglotError, RecursionError):
        return None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1:
        return None
    tree = statements[0]
    is_wrapped = isinstance(tree, exp.Create | exp.Insert) and isinstance(tree.expression, exp.Query)
    return tree.expression if is_wrapped and not tree.args.get("with_") else tree


@lru_cache(maxsize=256)
def normalized_words(sql: str, dialect: str | None, *, schemas: bool = True) -> tuple[str, ...]:
    """Equal for two texts that differ only in layout, comments, quoting, or what DataHub's formatter changes."""
    tree = parse_statement(sql, dialect)
    if tree is None:
        return tuple(words(sql))
    if not schemas:
        for table in list(tree.find_all(exp.Table)):
            table.set("catalog", None)
            table.set("db", None)
    try:
        return tuple(words(tree.sql(dialect, comments=False)))
    except (SqlglotError, RecursionError):
        return tuple(words(sql))


@lru_cache(maxsize=256)
def tables_read(sql: str, dialect: str | None) -> frozenset[str]:
    """Their dotted names as the SQL gives them, in lower case."""
    tree = parse_statement(sql, dialect)
    if tree is None:
        return frozenset()
    ctes = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
    names = {".".join(part.name for part in table.parts).casefold() for table in tree.find_all(exp.Table)}
    return frozenset(names - ctes - {""})


def apply_template_change(sql: str, source: str, target: str, dialect: str | None) -> str | None:
    """`sql` with the change from `source` to `target`, which are templates or partly rendered ones.

    None if the change is in the Jinja itself, or in a part that `sql` does not have.
    """
    for current, before, after in _layouts(sql, source, target, dialect):
        with suppress(NoDraft):
            # To make a change is to undo its reverse.
            changed = undo(current, before, after)
            if not STAND_IN.search(changed) and not TAG.search(changed) and parse_statement(changed, dialect):
                return changed
    return None


def _layouts(sql: str, source: str, target: str, dialect: str | None) -> Iterator[tuple[str, str, str]]:
    yield sql, target, source
    # DataHub passes compiled code through sqlglot, which changes words too: `x::int` becomes a CAST.
    trees = [parse_statement(text, dialect) for text in (sql, target, source)]
    with suppress(SqlglotError, RecursionError):
        texts = [tree.sql(dialect, pretty=True, comments=False) for tree in trees if tree]
        if len(texts) == 3:
            yield texts[0], texts[1], texts[2]
