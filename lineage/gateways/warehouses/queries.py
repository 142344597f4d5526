"""Putting queries together from pieces that are already quoted and in the warehouse's dialect."""

from collections.abc import Iterable

from sqlglot import exp


def select(values: Iterable[str], source: str, *conditions: str) -> exp.Select:
    """The pieces are kept as they are: parsing them again could only change what they mean."""
    query = exp.Select(expressions=[exp.var(value) for value in values]).from_(exp.From(this=exp.var(source)))
    return query.where(exp.var(where), copy=False) if (where := all_of(*conditions)) else query


def all_of(*conditions: str) -> str:
    """A condition that holds an OR must come in parentheses."""
    return " AND ".join(filter(None, conditions))
