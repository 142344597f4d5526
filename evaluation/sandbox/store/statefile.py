"""The SQLite file that outlives the process. It is read once, at the start, and only written after that."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from evaluation.sandbox.errors import SandboxError
from evaluation.sandbox.store.rows import Row

APPLICATION_ID = 0x48575342
TABLES = """
    CREATE TABLE IF NOT EXISTS rows (
        urn TEXT NOT NULL, aspect TEXT NOT NULL, slot TEXT NOT NULL, row BLOB NOT NULL, UNIQUE (urn, aspect, slot)
    );
    CREATE TABLE IF NOT EXISTS loaded_files (digest TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS events (position INTEGER PRIMARY KEY, time INTEGER NOT NULL, event TEXT NOT NULL);
"""


class StateFile:
    """A row's slot is its version, or the identity of a timeseries event. Changes count once they are committed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    def open(self) -> sqlite3.Connection:
        if self._connection is not None:
            return self._connection
        connection = None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
            # The lock is held until closing, as a second sandbox would not see this one's writes.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            is_ours = connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
            if not is_ours and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it is another program's database")
            connection.executescript(
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                + TABLES
            )
        except (OSError, sqlite3.Error) as error:
            if connection is not None:
                connection.close()
            reason = "another sandbox is using it" if "locked" in str(error) else getattr(error, "strerror", str(error))
            raise SandboxError(f"Cannot keep the catalog's state in {self.path}: {reason}.") from error
        self._connection = connection
        return connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def commit(self) -> None:
        if self._connection is not None:
            self._connection.commit()

    def rows(self) -> Iterator[tuple[str, str, Row]]:
        """Oldest first."""
        decoder = msgspec.json.Decoder(Row)
        try:
            for urn, aspect, row in self.open().execute("SELECT urn, aspect, row FROM rows ORDER BY rowid"):
                yield urn, aspect, decoder.decode(row)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> SandboxError:
        self.close()
        return SandboxError(f"The catalog's state in {self.path} is damaged: {error}.")

    def put(self, urn: str, aspect: str, slot: object, row: Row) -> None:
        self.open().execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", (urn, aspect, str(slot), msgspec.json.encode(row)))

    def drop(self, urn: str, aspect: str, slot: object) -> None:
        self.open().execute("DELETE FROM rows WHERE urn = ? AND aspect = ? AND slot = ?", (urn, aspect, str(slot)))

    def events(self) -> list[tuple[int, int, str]]:
        try:
            return self.open().execute("SELECT position, time, event FROM events ORDER BY position").fetchall()
        except sqlite3.Error as error:
            raise self._damaged(error) from error

    def put_event(self, position: int, time: int, event: str, *, keep_from: int) -> None:
        self.open().execute("INSERT INTO events VALUES (?, ?, ?)", (position, time, event))
        self.open().execute("DELETE FROM events WHERE position < ?", (keep_from,))

    def has_loaded(self, digest: str) -> bool:
        return self.open().execute("SELECT 1 FROM loaded_files WHERE digest = ?", (digest,)).fetchone() is not None

    def mark_loaded(self, digest: str) -> None:
        self.open().execute("REPLACE INTO loaded_files VALUES (?)", (digest,))

    def clear(self) -> None:
        self.open().executescript("BEGIN; DELETE FROM rows; DELETE FROM loaded_files; DELETE FROM events; COMMIT;")
