"""How a server, such as Postgres or Redshift, is made to run one statement read-only, tagged and in the time left."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from lineage.gateways.warehouses.address import Address
from lineage.gateways.warehouses.engines import Pool
from lineage.gateways.warehouses.session import TAG, Row, Session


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
