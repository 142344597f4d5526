"""What one scan of a warehouse table found. These are stored: add fields only with a default."""

from typing import Literal

from lineage.core.kinds import Kind
from lineage.core.observations import ColumnProfile, Value


class Period(Value, frozen=True):
    """The rows of one UTC day, by the time column. `first` and `last` are its oldest and newest row's times."""

    day: int
    rows: int
    first: int
    last: int
    columns: tuple[ColumnProfile, ...] = ()


class CheckResult(Value, frozen=True):
    """`failures` counts rows; it is None if the check could not run, and `error` then says why."""

    name: str
    tests: Kind
    column: str | None
    failures: int | None
    # A query whose one value is `failures`.
    sql: str = ""
    error: str = ""


class ProbeSql(Value, frozen=True):
    """Text in the warehouse's dialect, from which evidence builds a query for one figure."""

    table: str
    # The condition on the rows that were counted; empty for all.
    where: str = ""
    # The row's UTC day, as an expression that can be compared with '2026-03-01'.
    day: str = ""
    # Whole queries, whose one value is the newest row's time, and the number of rows dated in the future.
    newest: str = ""
    future: str = ""
    # Our name for each column, and its quoted identifier.
    columns: tuple[tuple[str, str], ...] = ()


class Probe(Value, frozen=True, kw_only=True):
    asset: str
    at: int
    # Why the table could not be read. Nothing below is set then.
    failure: str = ""
    sql: ProbeSql | None = None
    rows: int | None = None
    columns: tuple[ColumnProfile, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    time_column: str | None = None
    time_column_from: Literal["policy", "lineage", "type", "name", "contents"] | None = None
    # Rows dated in the future count towards `rows`, `columns` and `checks`, but not towards these two.
    newest: int | None = None
    # The newest days that have rows, oldest first.
    periods: tuple[Period, ...] = ()
    future_rows: int = 0
