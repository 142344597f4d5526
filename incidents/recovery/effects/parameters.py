"""Binding the contaminated period to a statement's `:period_start` and `:period_end`."""

from datetime import date
from itertools import pairwise

import sqlglot
from sqlglot import TokenType
from sqlglot.errors import SqlglotError

from incidents.recovery.effects.run import StepFailed
from incidents.recovery.plans.periods import Period

# Their drivers put parameters in with Python's `%`.
PERCENT_STYLE = ("postgres", "snowflake")


def bind(statement: str, period: Period | None, backend: str) -> tuple[str, list[date]]:
    """The statement with the driver's placeholders, and their values. Strings and comments are left as they are."""
    if period is None:
        return statement, []
    named = {":period_start": period.start, ":period_end": period.end}
    try:
        tokens = sqlglot.tokenize(statement, backend)
    except (SqlglotError, ValueError):
        raise StepFailed("A statement cannot be read as SQL, so the period cannot be bound to it.") from None
    pieces = []
    values = []
    position = 0
    for colon, name in pairwise(tokens):
        written = statement[colon.start : name.end + 1]
        if colon.token_type == TokenType.COLON and written in named:
            pieces.append(statement[position : colon.start])
            values.append(named[written])
            position = name.end + 1
    pieces.append(statement[position:])
    if values and backend in PERCENT_STYLE:
        return "%s".join(piece.replace("%", "%%") for piece in pieces), values
    return "?".join(pieces), values
