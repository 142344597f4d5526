"""What an investigation adds to a diagnosis, in the shape of the public JSON. Add fields only with a default."""

from typing import Literal

import msgspec


class Tally(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A count that shows a fault in a source's own rows. A recall takes it again to prove the repair."""

    # Such as "rows in which amount is null".
    what: str
    shows: Literal["bad rows", "too few", "too many", "kept rows", "future rows", "one figure"]
    # Gives one figure, or one row for each day: the day, the count, and the rows that the count is compared with.
    sql: str
    # The count at the time of the diagnosis, by UTC day. A count without days is under "".
    before: dict[str, float]
    # For a count without days: what it should be, and the share of the fault that may remain.
    usual: float = 0.0
    leeway: float = 0.0
    # For kept rows: the days that may not lose a single row.
    bad_days: tuple[str, ...] = ()
    # By a day's age, the share of its rows that is usually loaded by then, and the same for the rows compared with.
    loaded: tuple[float, ...] = ()
    witness_loaded: tuple[float, ...] = ()
    # For bad rows: the share that shows the fault even on a day that is still loading.
    telling_share: float = 0.0
    # It counts one segment, whose rows are loaded together with the table's other rows.
    is_of_a_segment: bool = False
    # Each lost row adds to the count, so a day on which it is zero is complete.
    counts_losses: bool = False


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """What is wrong where the problem entered."""

    summary: str
    # UTC days, oldest first. Empty if the fault is not confined to some days.
    days: tuple[str, ...] = ()
    # By column, the category value that the bad rows have, if it may be named.
    segment: dict[str, str] = {}
    rows: int | None = None
    # Selects the bad rows; for missing rows, counts what is there. For a person to run: Headwater never does.
    rows_sql: str = ""
    # What to do about it.
    advice: str = ""
    # Of `new_value`: every new value that may be named, each with the old one that it took the place of.
    replaces: dict[str, str] = {}
    # Of `new_value`, `join_mismatch` and `schema_change`: the models whose filter, CASE, join or SELECT it defeats.
    defeats: tuple[str, ...] = ()
    # Of `duplicates`: the columns that should be unique together.
    key: tuple[str, ...] = ()
    # Of `join_mismatch`: the asset and column that refer, then the asset and column referred to.
    relationship: tuple[str, ...] = ()
    # Of `schema_change`: the column's new name, if that can be told.
    renamed_to: str | None = None
    # Of `sql_change`: the edit's place in the asset's Definition in the snapshot, and its commit if known.
    edit: int | None = None
    commit: str | None = None
    # For a fault in a source: the counts with which a recall checks the repair.
    tallies: tuple[Tally, ...] = ()


class Point(msgspec.Struct, frozen=True):
    day: str
    observed: float
    without: float


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """What a fault does to the number asked about: its value on `days`, as it is and without the fault."""

    asset: str
    # None when the number is the count of rows.
    column: str | None
    # What is counted, such as "revenue", "the average of basket" or "the number of rows".
    measure: str
    # Such as "revenue for 17 to 18 November is 31% (9,420) too low".
    summary: str
    observed: float
    without: float
    method: Literal["undone", "estimated"]
    # A query that gives the number by day with the fault undone, or for an estimate repeated on sound days.
    reproduce: str
    # Empty if the asset's rows have no date.
    days: tuple[str, ...] = ()
    # The share of the symptom that it accounts for, from 0 to 1. None if the symptom has no size.
    explains: float | None = None
    # Every day examined, for a chart.
    series: tuple[Point, ...] = ()


class Symptom(msgspec.Struct, frozen=True, kw_only=True):
    """What moved. `expected` is the complaint's, else what the other days suggest."""

    summary: str
    days: tuple[str, ...] = ()
    observed: float | None = None
    expected: float | None = None
    # The share of the gap that no cause accounts for, from 0 to 1.
    unexplained: float | None = None


class Cost(msgspec.Struct, frozen=True, kw_only=True):
    queries: int
    # Measured around the engine, so a replay does not repeat it.
    seconds: float = 0.0
    bytes: int | None = None
