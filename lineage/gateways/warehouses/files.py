"""Warehouses that are a file. Each is open only while a probe runs, as one DuckDB reader keeps every writer out."""

import sqlite3
from collections.abc import Sequence

import duckdb

from lineage.gateways.warehouses.session import Row, Session

DUCKDB_CONFIG = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")


class FileSession(Session):
    _connection: duckdb.DuckDBPyConnection | sqlite3.Connection

    def _execute(self, sql: str) -> Sequence[Row]:
        return self._connection.execute(sql).fetchall()

    def _interrupt(self) -> None:
        self._connection.interrupt()

    def _close(self) -> None:
        self._connection.close()


class DuckDbSession(FileSession):
    def _connect(self) -> None:
        path = self.address.file(self.address.url.database or "")
        self._connection = duckdb.connect(path, read_only=True, config=dict.fromkeys(DUCKDB_CONFIG, False))
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def _is_lock(self, error: Exception) -> bool:
        # The second is how a writer in this very process shows.
        marks = ("Could not set lock", "with a different configuration")
        return isinstance(error, duckdb.OperationalError) and any(mark in str(error) for mark in marks)


class SqliteSession(FileSession):
    def _connect(self) -> None:
        name = self.address.url.database or ""
        path = self.address.file(name.removeprefix("file:") if "uri" in self.address.url.query else name)
        self._connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=self.lock_seconds)
        self._connection.execute("PRAGMA query_only = ON")

    def _is_lock(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
