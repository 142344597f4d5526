"""Postgres tables. A copy is COPY's text, as in pg_dump, compressed."""

import gzip
import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from lineage.gateways.backups.store import BackupError
from lineage.gateways.backups.table import Edit, Mend, OpenTable, Values, quote, unquoted_name
from lineage.gateways.warehouses.address import Address
from lineage.gateways.warehouses.engines import Pool

# So that a value is always the same text, whatever the login's own settings.
SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "search_path": "pg_catalog",
    # Fail, where a row policy would hide rows.
    "row_security": "off",
    "lock_timeout": "30s",
}
COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '' FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
PRIMARY_KEY = """
    SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = %s::regclass AND contype = 'p' ORDER BY attnum"""
# Postgres before 14 has no such setting, and some systems cannot check.
WATCH_CLIENT = """
    DO $$ BEGIN PERFORM set_config('client_connection_check_interval', '1s', true);
    EXCEPTION WHEN undefined_object OR invalid_parameter_value THEN NULL; END $$"""
ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
CASCADES = """
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd')
    AND (confrelid = %(table)s::regclass OR confrelid IN (SELECT relid FROM pg_partition_tree(%(table)s::regclass)))
    ORDER BY 1"""


@contextmanager
def transaction(address: Address, seconds: float, mode: str) -> Iterator[psycopg.Connection[Any]]:
    """Rolled back unless the caller commits."""
    with closing(Pool(address, seconds)) as pool, closing(pool.connect()) as pooled:
        connection: psycopg.Connection[Any] = pooled.driver_connection  # type: ignore[assignment]
        connection.rollback()
        connection.execute(f"SET TRANSACTION {mode}")
        limit = min(math.ceil(seconds * 1000), 2**31 - 1)
        for name, value in {**SETTINGS, "statement_timeout": limit}.items():
            connection.execute(f"SET LOCAL {name} TO '{value}'")
        yield connection


def tie_to_client(connection: psycopg.Connection[Any], name: str) -> None:
    """Names the transaction's session, and has the server abort its statement if our process dies."""
    connection.execute("SELECT set_config('application_name', %s, true)", [name])
    connection.execute(WATCH_CLIENT)


def end_sessions(address: Address, name: str) -> None:
    """Terminates our own login's sessions that have this application name."""
    ours = "application_name = %s AND usename = session_user"
    with transaction(address, 30, "READ ONLY") as connection:
        connection.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}", [name])


class PostgresTable(OpenTable):
    backend = "postgres"

    def __init__(self, connection: psycopg.Connection[Any], warehouse: str, quoted: str) -> None:
        super().__init__(warehouse, quoted)
        self.connection = connection
        kind = "SELECT relkind::text, EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) FROM pg_class c"
        relation = connection.execute(f"{kind} WHERE oid = %s::regclass", [quoted]).fetchone()
        if relation not in (("r", False), ("p", False), ("p", True)):
            raise BackupError(f"{unquoted_name(quoted)} is not an ordinary or a partitioned table.")
        described = connection.execute(COLUMNS, [quoted]).fetchall()
        self.columns = tuple((name, kind) for name, kind, _ in described)
        self.stored_columns = tuple(name for name, _, generated in described if not generated)
        self.stored = ", ".join(map(quote, self.stored_columns))

    def dump(self, path: Path) -> int:
        rows = 0
        with gzip.open(path, "wb", compresslevel=3) as file:
            for line in self.lines():
                rows += 1
                file.write(line)
        return rows

    def hashes(self) -> Iterator[bytes]:
        return (hashlib.sha256(line).digest() for line in self.lines())

    def saved_hashes(self, path: Path) -> Iterator[bytes]:
        return (hashlib.sha256(line).digest() for line in self.lines(path))

    def values(self, columns: Sequence[str], saved: Path | None) -> Iterator[tuple[bytes, Values]]:
        positions = [self.stored_columns.index(name) for name in columns]
        for line in self.lines(saved):
            fields = line.decode().removesuffix("\n").split("\t")
            yield hashlib.sha256(line).digest(), [_unescape(fields[position]) for position in positions]

    def hashes_where(self, condition: str) -> Iterator[bytes]:
        return (hashlib.sha256(line).digest() for line in self.lines(where=condition))

    def write_edited(self, current: Path | None, saved: Path, edit: Edit, edited: Path) -> None:
        with gzip.open(edited, "wb", compresslevel=1) as file:
            file.writelines(line for line, listed in _mark_listed(self.lines(current), edit.discard) if not listed)
            file.writelines(line for line, listed in _mark_listed(self.lines(saved), edit.bring_back) if listed)
            if edit.mends:
                file.writelines(self._mended(current, saved, edit.mends))

    def _mended(self, current: Path | None, saved: Path, mends: Sequence[Mend]) -> Iterator[bytes]:
        current_fields = _fields_by_hash(self.lines(current), {mend.row for mend in mends})
        saved_fields = _fields_by_hash(self.lines(saved), {mend.saved for mend in mends})
        for mend in mends:
            fields = zip(self.stored_columns, current_fields[mend.row], saved_fields[mend.saved], strict=True)
            yield b"\t".join(old if name in mend.columns else new for name, new, old in fields) + b"\n"

    def primary_key(self) -> tuple[str, ...]:
        key = tuple(name for (name,) in self.connection.execute(PRIMARY_KEY, [self.quoted]))
        return key if set(key) <= set(self.stored_columns) else ()

    def obstacle(self) -> str | None:
        if child := self.connection.execute(CASCADES, {"table": self.quoted}).fetchone():
            return (
                f"Replacing the rows of {unquoted_name(self.quoted)} would change {child[0]} too, "
                "through a foreign key's "
                "ON DELETE action. Repair it with a sql step."
            )
        return None

    def lines(self, saved: Path | None = None, where: str = "TRUE") -> Iterator[bytes]:
        """The server sends one row a message, with the line ends inside values escaped."""
        if saved:
            with gzip.open(saved) as file:
                yield from file
            return
        query = f"SELECT {self.stored} FROM {self.quoted} WHERE {where}"
        with self.connection.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
            yield from map(bytes, copy)


def _mark_listed(lines: Iterator[bytes], copies: Counter[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each line, and whether it is one of `copies`."""
    left = copies.copy()
    for line in lines:
        row_hash = hashlib.sha256(line).digest()
        listed = left[row_hash] > 0
        if listed:
            left[row_hash] -= 1
        yield line, listed


def _fields_by_hash(lines: Iterator[bytes], wanted: set[bytes]) -> dict[bytes, list[bytes]]:
    hashed = ((hashlib.sha256(line).digest(), line) for line in lines)
    return {row_hash: line.removesuffix(b"\n").split(b"\t") for row_hash, line in hashed if row_hash in wanted}


def _unescape(field: str) -> str | None:
    if field == r"\N":
        return None
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), field)


@contextmanager
def open_postgres(address: Address, quoted: str, seconds: float) -> Iterator[PostgresTable]:
    with transaction(address, seconds, "ISOLATION LEVEL REPEATABLE READ, READ ONLY") as connection:
        yield PostgresTable(connection, address.policy.name, quoted)
