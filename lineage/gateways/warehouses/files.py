"""Warehouses that are a file. Each is open only while a probe runs, as one DuckDB reader keeps every writer out."""

import os
import secrets
import sqlite3
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from lineage.gateways.warehouses.session import Row, Session

DUCKDB_DISABLED_OPTIONS = ("autoinstall_known_extensions", "autoload_known_extensions")
# With less, a thread runs out of memory instead of spilling.
MEGABYTES_PER_THREAD = 128


@cache
def _spill_folder(process: int) -> str:
    """One folder per process: connections to one file must agree on it, and DuckDB's default may be read-only."""
    return str(Path(tempfile.gettempdir()) / f"headwater-duckdb-{process}-{secrets.token_hex(8)}")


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
        megabytes = self.address.policy.memory_mb
        config: dict[str, Any] = {
            "memory_limit": f"{megabytes}MB",
            "threads": max(megabytes // MEGABYTES_PER_THREAD, 1),
            "temp_directory": _spill_folder(os.getpid()),
        }
        self._connection = duckdb.connect(
            path, read_only=True, config=config | dict.fromkeys(DUCKDB_DISABLED_OPTIONS, False)
        )
        # Set after connecting, because DuckDB refuses a spill folder once external access is off.
        self._connection.execute("SET enable_external_access = false")
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def _is_lock(self, error: Exception) -> bool:
        # The second message means that this same process has the file open for writing.
        messages = ("Could not set lock", "with a different configuration")
        return isinstance(error, duckdb.OperationalError) and any(message in str(error) for message in messages)


class SqliteSession(FileSession):
    def _connect(self) -> None:
        name = self.address.url.database or ""
        path = self.address.file(name.removeprefix("file:") if "uri" in self.address.url.query else name)
        self._connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=self.lock_seconds)
        self._connection.execute("PRAGMA query_only = ON")

    def _is_lock(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
