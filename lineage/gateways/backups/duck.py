"""DuckDB tables. A copy is a database file of its own, the one format that keeps every type exact."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import duckdb

from lineage.gateways.backups.store import BackupError
from lineage.gateways.backups.table import Edit, Mend, OpenTable, Values, parts, quote, unquoted_name
from lineage.gateways.warehouses.address import Address

LOCK_SECONDS = 30.0
# The last two mean that this same process has the file open.
LOCK_MESSAGES = ("Could not set lock", "with a different configuration", "Unique file handle conflict")
DISABLED_OPTIONS = ("autoinstall_known_extensions", "autoload_known_extensions")
ALIAS = "headwater_snapshot"
# Hashes are bound as one text, as a long list is slow to bind.
UNNEST_HASHES = "unnest(string_split(?, ','))"


def connect(address: Address, *, write: bool) -> duckdb.DuckDBPyConnection:
    """A writer has the file to itself, and a reader keeps writers out, so each waits its turn."""
    path = address.file(address.url.database or "")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection = duckdb.connect(path, read_only=not write, config=dict.fromkeys(DISABLED_OPTIONS, False))
            break
        except duckdb.Error as error:
            if not any(message in str(error) for message in LOCK_MESSAGES):
                raise
            if time.monotonic() > deadline:
                raise BackupError(f"Another process has kept {path.name} locked for {LOCK_SECONDS:g} s.") from None
            time.sleep(0.05)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


class DuckTable(OpenTable):
    backend = "duckdb"

    def __init__(self, connection: duckdb.DuckDBPyConnection, warehouse: str, quoted: str) -> None:
        super().__init__(warehouse, quoted)
        self.connection = connection
        named = "FROM duckdb_tables() WHERE database_name = ? AND schema_name = ? AND table_name = ?"
        if not connection.execute(f"SELECT 1 {named}", parts(quoted)).fetchall():
            raise BackupError(f"{unquoted_name(quoted)} is not a table that stores rows.")
        self.columns = tuple((row[0], row[1]) for row in connection.execute(f"DESCRIBE {quoted}").fetchall())
        self.stored_columns = tuple(name for name, _ in self.columns)

    def dump(self, path: Path) -> int:
        with self.attached(path, "READ_WRITE") as copy:
            count: int = self.connection.execute(f"CREATE TABLE {copy} AS FROM {self.quoted}").fetchall()[0][0]
        return count

    def hashes(self) -> Iterator[bytes]:
        return self.hashes_of(self.quoted)

    def saved_hashes(self, path: Path) -> Iterator[bytes]:
        with self.attached(path) as copy:
            yield from self.hashes_of(copy)

    def values(self, columns: Sequence[str], saved: Path | None) -> Iterator[tuple[bytes, Values]]:
        texts = ", ".join(f"CAST({quote(name)} AS VARCHAR)" for name in columns)
        with self.attached(saved) if saved else nullcontext(self.quoted) as table:
            result = self.connection.execute(f"SELECT {self.row_hash}, {texts} FROM {table}")
            while batch := result.fetchmany(10_000):
                yield from ((row[0], row[1:]) for row in batch)

    def hashes_where(self, condition: str) -> Iterator[bytes]:
        return self.hashes_of(f"{self.quoted} WHERE {condition}")

    def write_edited(self, current: Path | None, saved: Path, edit: Edit, edited: Path) -> None:
        with (
            self.attached(current, alias="headwater_current") if current else nullcontext(self.quoted) as source,
            self.attached(saved) as snapshot,
            self.attached(edited, "READ_WRITE", "headwater_edited") as target,
        ):
            self.connection.execute(f"CREATE TABLE {target} AS FROM {self.quoted} LIMIT 0")
            for columns in {mend.columns for mend in edit.mends}:
                self._mend(source, snapshot, target, [mend for mend in edit.mends if mend.columns == columns])
            generated = self.generated_columns()
            # One generated column may read another, so each round settles at least one more.
            for name in [*generated] * len(generated):
                self.connection.execute(f"UPDATE {target} SET {quote(name)} = {generated[name]}")
            self._copy(source, target, edit.discard, ">")
            self._copy(snapshot, target, edit.bring_back, "<=")

    def _mend(self, source: str, snapshot: str, target: str, mends: Sequence[Mend]) -> None:
        """Inserts the mended rows. All `mends` must be for the same columns."""
        picked = (f"{'hw_then' if name in mends[0].columns else 'hw_now'}.{quote(name)}" for name, _ in self.columns)
        hashed = f"SELECT *, {self.hex_hash} AS hw_hash"
        once = "QUALIFY row_number() OVER (PARTITION BY hw_hash) = 1"
        statement = f"""
            INSERT INTO {target} SELECT {", ".join(picked)}
            FROM (SELECT {UNNEST_HASHES} AS hw_row, {UNNEST_HASHES} AS hw_saved) AS hw_listed
            JOIN (FROM ({hashed} FROM {source}) {once}) AS hw_now ON hw_now.hw_hash = hw_listed.hw_row
            JOIN (FROM ({hashed} FROM {snapshot}) {once}) AS hw_then ON hw_then.hw_hash = hw_listed.hw_saved"""
        rows = ",".join(mend.row.hex() for mend in mends)
        saved = ",".join(mend.saved.hex() for mend in mends)
        self.connection.execute(statement, [rows, saved])

    def _copy(self, source: str, target: str, copies: Counter[bytes], comparison: str) -> None:
        """Copies rows by their counts in `copies`: with ">" all but that many of each row, with "<=" only that many."""
        counted = f"SELECT hw_hash, count(*) AS hw_copies FROM (SELECT {UNNEST_HASHES} AS hw_hash) GROUP BY hw_hash"
        statement = f"""
            INSERT INTO {target} SELECT hw_rows.* FROM {source} AS hw_rows
            LEFT JOIN ({counted}) AS hw_listed ON {self.hex_hash} = hw_hash
            QUALIFY row_number() OVER (PARTITION BY hw_hash) {comparison} COALESCE(hw_copies, 0)"""
        self.connection.execute(statement, [",".join(row_hash.hex() for row_hash in copies.elements())])

    def generated_columns(self) -> dict[str, str]:
        """The generated columns, with their expressions.

        DuckDB's catalog lists each as a default inside a cast. Only the table's SQL tells it from a real default.
        """
        named = "WHERE database_name = ? AND schema_name = ? AND table_name = ?"
        ((definition,),) = self.connection.execute(
            f"SELECT sql FROM duckdb_tables() {named}", parts(self.quoted)
        ).fetchall()
        query = f"SELECT column_name, column_default FROM duckdb_columns() {named} AND column_default LIKE 'CAST(%'"
        generated = {}
        for name, default in self.connection.execute(query, parts(self.quoted)).fetchall():
            expression = default.removeprefix("CAST(").rpartition(" AS ")[0]
            if f"GENERATED ALWAYS AS({expression})" in definition:
                generated[name] = default
        return generated

    def primary_key(self) -> tuple[str, ...]:
        query = """
            SELECT constraint_column_names FROM duckdb_constraints()
            WHERE database_name = ? AND schema_name = ? AND table_name = ? AND constraint_type = 'PRIMARY KEY'"""
        constraints = self.connection.execute(query, parts(self.quoted)).fetchall()
        return tuple(constraints[0][0]) if constraints else ()

    def obstacle(self) -> str | None:
        keys = "FROM duckdb_constraints() WHERE database_name = ? AND schema_name = ? AND referenced_table = ?"
        if children := self.connection.execute(f"SELECT table_name {keys}", parts(self.quoted)).fetchall():
            return (
                f"DuckDB cannot replace the rows of {unquoted_name(self.quoted)} "
                f"while {children[0][0]} has a key to it."
            )
        return None

    @property
    def row_hash(self) -> str:
        return f"unhex({self.hex_hash})"

    @property
    def hex_hash(self) -> str:
        # Each value is prefixed with its length, so that different rows never give the same text.
        texts = (f"CAST({quote(name)} AS VARCHAR)" for name, _ in self.columns)
        row = ", ".join(f"COALESCE(strlen({text}) || ':' || {text}, '-')" for text in texts)
        return f"sha256(concat({row}))"

    def hashes_of(self, table: str) -> Iterator[bytes]:
        result = self.connection.execute(f"SELECT {self.row_hash} FROM {table}")
        while batch := result.fetchmany(10_000):
            yield from (row_hash for (row_hash,) in batch)

    @contextmanager
    def attached(self, path: Path, mode: str = "READ_ONLY", alias: str = ALIAS) -> Iterator[str]:
        literal = str(path).replace("'", "''")
        # Small blocks, or the copy of a small table would take most of a megabyte.
        options = f"{mode}, BLOCK_SIZE 16384" if mode == "READ_WRITE" else mode
        self.connection.execute(f"ATTACH '{literal}' AS {alias} (TYPE duckdb, {options})")
        try:
            yield f"{alias}.main.rows"
        finally:
            self.connection.execute(f"DETACH {alias}")


@contextmanager
def open_duck(address: Address, quoted: str) -> Iterator[DuckTable]:
    with closing(connect(address, write=False)) as connection:
        yield DuckTable(connection, address.policy.name, quoted)
