"""How to write a name in a query."""

import re

from sqlglot import Dialect, exp

RESERVED = frozenset(
    word.lower()
    for name in ("duckdb", "bigquery", "redshift")
    for word in Dialect[name].generator_class.RESERVED_KEYWORDS
) | {"day", "month", "year", "hour", "minute", "second", "value", "values", "index", "start", "row", "at", "by"}


def needs_quotes(name: str) -> bool:
    return name in RESERVED or not re.fullmatch("[a-z_][a-z0-9_]*", name)


def identifier(name: str) -> exp.Identifier:
    """Whether it is quoted depends on the name alone, so that a warehouse that folds case sees one name throughout."""
    return exp.Identifier(this=name, quoted=needs_quotes(name))
