"""Which rows a restore replaces, when it is to keep the good rows that were loaded since its snapshot."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from lineage.core.errors import InvalidInput
from lineage.core.times import iso, parse_time
from lineage.gateways.backups.rows import unpaired
from lineage.gateways.backups.table import OpenTable, Values
from lineage.sql.names import LOAD_RANK, UPDATE_RANK, time_rank

# What is wrong with the rows: they hold wrong values, they are there twice, or they are gone.
Fault = Literal["values", "duplicates", "missing"]
# What marks a wrong value: only that it is not the snapshot's, that it is null, or that no row there has it.
SymptomKind = Literal["changed", "null", "new_value"]
UTC_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+(Z|\+00)?)?")


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    """These are stored in plans: add fields only with a default."""

    fault: Fault
    # The columns that identify a row. Empty if the table has none.
    key: tuple[str, ...]
    # A row whose key has the same values in these as in the snapshot is not bad.
    compared: tuple[str, ...]
    # UTC days, by `time_column`. Empty if the fault is not confined to some days.
    days: tuple[str, ...] = ()
    time_column: str = ""
    # By column, the value that all the bad rows have.
    segment: dict[str, str] = {}
    # Whether rows that have vanished since the snapshot are part of the fault.
    vanished: bool = False
    symptom: SymptomKind = "changed"
    # Those of `compared` that change in sound rows too.
    moving: tuple[str, ...] = ()
    # By new category, the old one that it took the place of.
    replaces: dict[str, str] = {}
    # Of duplicates: the id columns, if the copies got ids of their own.
    new_ids: tuple[str, ...] = ()
    # Each row has an id of its own, so identical rows cannot both be true.
    has_row_ids: bool = False


class Row(NamedTuple):
    hash: bytes
    # The same for each version of a record.
    key: bytes
    # Of the compared columns.
    values: tuple[str | None, ...]
    day: str
    # It is on the scope's days and in its segment.
    is_suspect: bool
    # Its load times, which sort as text.
    loaded: tuple[str, ...]


class Comparison:
    """The rows that differ between a snapshot and `current`, which is a file or else the table. They are in memory."""

    def __init__(self, table: OpenTable, current: Path | None, saved: Path, scope: Scope) -> None:
        self.table = table
        self.current = current
        self.saved = saved
        self.scope = scope
        hashes = table.saved_hashes(current) if current else table.hashes()
        only_current, only_saved = unpaired(hashes, table.saved_hashes(saved))
        self.added = list(_take_listed(self.current_rows(), only_current)) if only_current else []
        self.removed = list(_take_listed(read_rows(table, saved, scope), only_saved)) if only_saved else []

    def current_rows(self) -> Iterator[Row]:
        return read_rows(self.table, self.current, self.scope)


def read_rows(table: OpenTable, saved: Path | None, scope: Scope) -> Iterator[Row]:
    """The rows of the snapshot's file, or of the table if `saved` is None."""
    time_columns = [scope.time_column] if scope.time_column else []
    identifying = scope.key or _substitute_key(table, scope)
    load_times = [name for name in table.stored_columns if time_rank(name) == LOAD_RANK]
    columns = list(dict.fromkeys([*identifying, *scope.compared, *time_columns, *scope.segment, *load_times]))
    days = set(scope.days)
    for row_hash, values in table.values(columns, saved):
        named = dict(zip(columns, values, strict=True))
        day = _day(named[scope.time_column]) if scope.time_column else ""
        yield Row(
            hash=row_hash,
            key=_hash([named[column] for column in identifying]),
            values=tuple(named[column] for column in scope.compared),
            day=day,
            is_suspect=_is_suspect(named, day, scope.segment, days),
            loaded=tuple(named[column] or "" for column in load_times),
        )


def _is_suspect(row: dict[str, str | None], day: str, segment: dict[str, str], days: set[str]) -> bool:
    in_segment = all(row[column] == value for column, value in segment.items())
    return in_segment and (not days or day in days)


def by_key(rows: Iterable[Row]) -> dict[bytes, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.key].append(row)
    return dict(groups)


def _substitute_key(table: OpenTable, scope: Scope) -> tuple[str, ...]:
    """For a table without a key: a row with wrong values is known by its other columns, less load and update times."""
    if scope.fault != "values":
        return scope.compared
    others = [name for name in table.stored_columns if name not in scope.compared]
    return tuple(name for name in others if time_rank(name) not in (LOAD_RANK, UPDATE_RANK)) or scope.compared


def _take_listed(rows: Iterable[Row], copies: Counter[bytes]) -> Iterator[Row]:
    for row in rows:
        if copies[row.hash]:
            copies[row.hash] -= 1
            yield row


def _hash(values: Values) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(values), digest_size=16).digest()


def _day(text: str | None) -> str:
    """The UTC day, or "" if the text is not a time. Such a row is on no bad day, so it stays."""
    if text is None:
        return ""
    if UTC_TIME.fullmatch(text):
        # A fast path: nearly all times look like this, and parsing them would take most of a restore's time.
        return text[:10]
    if epoch := re.fullmatch(r"(\d{9,16})(\.\d+)?", text):
        return iso(_epoch_millis(int(epoch[1])))[:10]
    try:
        return iso(parse_time(text))[:10]
    except InvalidInput:
        return ""


def _epoch_millis(number: int) -> int:
    """The number is in seconds, milliseconds or microseconds. For times since 1973, its size tells which."""
    if number < 10**11:
        return number * 1000
    if number < 10**14:
        return number
    return number // 1000
