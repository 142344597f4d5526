"""How each server is made to run one statement read-only, tagged and within the time left."""

import contextlib
import importlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

from lineage.gateways.warehouses.address import Address
from lineage.gateways.warehouses.engines import Pool
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.session import TAG, Row, Session

DEFAULT_BYTES_BILLED = 100 * 10**9


class ServerSession(Session):
    def __init__(self, address: Address, seconds: float, pool: Pool) -> None:
        super().__init__(address, seconds)
        self._pool = pool

    def _connect(self) -> None:
        self._pooled = self._pool.connect()
        self._driver: Any = self._pooled.driver_connection

    def _interrupt(self) -> None:
        """Each statement carries a time limit, which the server enforces."""

    def _close(self) -> None:
        self._pooled.close()

    @property
    def _milliseconds(self) -> int:
        # Never 0, which means no limit.
        return min(max(math.ceil(self.remaining * 1000), 1), 2**31 - 1)


class RedshiftSession(ServerSession):
    """Settings last for one transaction, which is rolled back, so nothing outlives a statement."""

    def _settings(self) -> dict[str, object]:
        return {"query_group": f"'{TAG}'"}

    def _execute(self, sql: str) -> Sequence[Row]:
        self._driver.rollback()
        self._driver.autocommit = True
        zone = {"timezone": "'UTC'"} if self.is_in_utc else {}
        settings = {"statement_timeout": self._milliseconds, **zone, **self._settings()}
        with contextlib.closing(self._driver.cursor()) as cursor:
            cursor.execute("BEGIN READ ONLY")
            try:
                for name, value in settings.items():
                    cursor.execute(f"SET LOCAL {name} TO {value}")
                cursor.execute(sql)
                return list(cursor.fetchall())
            finally:
                with contextlib.suppress(Exception):
                    cursor.execute("ROLLBACK")


class PostgresSession(RedshiftSession):
    def _settings(self) -> dict[str, object]:
        return {
            "lock_timeout": math.ceil(self.lock_seconds * 1000),
            # Literals are quoted on this assumption.
            "standard_conforming_strings": "on",
            # Compiling hundreds of aggregates takes longer than it saves, and cannot be cancelled.
            "jit": "off",
            # With the default, a list of keys that does not fit is scanned again for every row.
            "work_mem": "'64MB'",
        }

    def _interrupt(self) -> None:
        self._driver.cancel_safe(timeout=5)

    def _is_lock(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) == "55P03"


class SnowflakeSession(ServerSession):
    def _execute(self, sql: str) -> Sequence[Row]:
        with contextlib.closing(self._driver.cursor()) as cursor:
            cursor.execute(sql, timeout=math.ceil(self._milliseconds / 1000))
            return list(cursor.fetchall())

    def columns_view(self, name: str) -> str | None:
        parts = name.split(".")
        if len(parts) < 3:
            return self.dialect.columns_view
        database = _match_name(parts[-3], (row[1] for row in self.describe("SHOW TERSE DATABASES")))
        return database and f"{self.dialect.quote(database)}.{self.dialect.columns_view}"


class BigQuerySession(ServerSession):
    @property
    def _client(self) -> Any:
        # The driver's cursor takes no time limit, so we use its client, as its SQLAlchemy dialect does.
        return self._driver._client

    def _execute(self, sql: str) -> Sequence[Row]:
        # Imported here, because the driver is an optional extra.
        bigquery = importlib.import_module("google.cloud.bigquery")
        defaults = self._client.default_query_job_config or bigquery.QueryJobConfig()
        max_bytes = self.address.policy.max_bytes_billed or defaults.maximum_bytes_billed or DEFAULT_BYTES_BILLED
        job = bigquery.QueryJobConfig(
            labels={**defaults.labels, "application": TAG},
            job_timeout_ms=self._milliseconds,
            maximum_bytes_billed=max_bytes,
        )
        seconds = self._milliseconds / 1000
        retry = bigquery.DEFAULT_RETRY.with_timeout(seconds)
        rows = self._client.query_and_wait(
            sql, job_config=job, api_timeout=seconds, wait_timeout=seconds, retry=retry, job_retry=None
        )
        self.bytes_scanned = getattr(rows, "total_bytes_processed", None)
        return [row.values() for row in rows]

    def columns_view(self, name: str) -> str | None:
        parts = name.split(".")
        if len(parts) < 2:
            return None
        project = parts[-3].lower() if len(parts) > 2 else self.address.url.host or self._client.project
        with self._reporting(f"Cannot list the datasets of {project}", ProbeFailure):
            listed = self._client.list_datasets(project, include_all=True, retry=None, timeout=self.remaining)
            dataset = _match_name(parts[-2], [entry.dataset_id for entry in listed])
        return dataset and f"{self.dialect.quote(project, dataset)}.{self.dialect.columns_view}"


def _match_name(name: str, candidates: Iterable[str]) -> str | None:
    """The server's own spelling of a name. A lower-case name may have been folded, so it is not taken as exact."""
    matches = sorted(candidate for candidate in candidates if candidate.casefold() == name.casefold())
    if name in matches and name != name.lower():
        return name
    if len(matches) > 1:
        raise ProbeFailure(f"{name} is ambiguous: it could be {' or '.join(matches)}.")
    return matches[0] if matches else None
