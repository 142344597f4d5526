"""Running statements on Snowflake, and finding its tables."""

import contextlib
import math
from collections.abc import Sequence

from lineage.gateways.warehouses.listings import Listing, like_pattern, match_name
from lineage.gateways.warehouses.servers import ServerSession
from lineage.gateways.warehouses.session import Row


class SnowflakeSession(ServerSession):
    def _execute(self, sql: str) -> Sequence[Row]:
        with contextlib.closing(self._driver.cursor()) as cursor:
            cursor.execute(sql, timeout=math.ceil(self._milliseconds / 1000))
            return list(cursor.fetchall())

    def list_tables(self, names: Sequence[str]) -> list[Listing]:
        """With SHOW and DESCRIBE. INFORMATION_SCHEMA needs a running warehouse, and is slow in a large database."""
        scopes: dict[str, str | None] = {}
        listings = []
        for name in names:
            path, _, table = name.rpartition(".")
            if path not in scopes:
                scopes[path] = self._scope(path)
            if scopes[path] is None:
                continue
            for row in self.describe(f"SHOW OBJECTS LIKE '{like_pattern(table)}' IN {scopes[path]}"):
                if row[1].casefold() == table.casefold():
                    listings.append(self._listing(row))
        return listings

    def _scope(self, path: str) -> str | None:
        """Where to look for a table whose name starts with this path; None if there is no such place."""
        parts = path.split(".")
        if len(parts) > 1:
            database = self._find(parts[-2], "DATABASES")
        else:
            [[database]] = self.describe("SELECT CURRENT_DATABASE()")
        if not database:
            return None
        in_database = f"DATABASE {self.dialect.quote(database)}"
        if not path:
            return in_database
        schema = self._find(parts[-1], f"SCHEMAS IN {in_database}")
        return schema and f"SCHEMA {self.dialect.quote(database, schema)}"

    def _find(self, name: str, among: str) -> str | None:
        return match_name(name, [row[1] for row in self.describe(f"SHOW TERSE {among}")])

    def _listing(self, shown: Row) -> Listing:
        _, table, database, schema, _, _, _, rows, *_ = shown
        described = self.describe(f"DESCRIBE TABLE {self.dialect.quote(database, schema, table)}")
        columns = tuple((name, kind.partition(" COLLATE ")[0]) for name, kind, *_ in described)
        # A view is listed with no rows, whatever it gives.
        return Listing((database, schema, table), columns, rows or None)
