"""Replacing a table's rows in one transaction. The table itself stays, with its grants, views and constraints."""

import gzip
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from lineage.gateways.backups import duck, postgres
from lineage.gateways.backups.table import OpenTable, quote
from lineage.gateways.warehouses.address import Address

SAVED = "pg_temp.headwater_snapshot"
# Numbers the copies of each row, so that repeated rows pair off one for one.
NUMBERED = """
    SELECT *, row_number() OVER (PARTITION BY hash) AS copy FROM (
        SELECT tableoid AS part, ctid AS place, sha256(convert_to(ROW({columns})::text, 'UTF8')) AS hash FROM {table}
    ) AS hashed"""
# Only rows that differ are touched. As one statement, it leaves foreign keys to be checked when the rows are back;
# counting `gone` makes the deletes come first.
SWAP = """
    WITH live AS ({live}), saved AS ({saved}), gone AS (
        DELETE FROM {table} AS t WHERE (t.tableoid, t.ctid) IN (
            SELECT part, place FROM live LEFT JOIN (SELECT hash, copy, 1 AS paired FROM saved) AS s USING (hash, copy)
            WHERE paired IS NULL
        ) RETURNING 1
    )
    INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {source} AS t WHERE t.ctid IN (
        SELECT place FROM saved LEFT JOIN (SELECT hash, copy, 1 AS paired FROM live) AS l USING (hash, copy)
        WHERE paired IS NULL
    ) AND (SELECT count(*) FROM gone) >= 0"""


class WritableTable(OpenTable):
    """Nobody else can write to it while it is open."""

    @abstractmethod
    def replacing(self, rows: Path) -> AbstractContextManager[None]:
        """The block sees the new rows. They are committed only if it does not raise."""

    @abstractmethod
    def interrupt(self) -> None: ...


class _WritableDuckTable(duck.DuckTable, WritableTable):
    @contextmanager
    def replacing(self, rows: Path) -> Iterator[None]:
        generated = self.generated_columns()
        columns = ", ".join(quote(name) for name, _ in self.columns if name not in generated)
        with self.attached(rows) as saved:
            self.connection.begin()
            try:
                self.connection.execute(f"DELETE FROM {self.quoted}")
                self.connection.execute(f"INSERT INTO {self.quoted} ({columns}) SELECT {columns} FROM {saved}")
                yield
            except BaseException:
                self.connection.rollback()
                raise
            self.connection.commit()

    def interrupt(self) -> None:
        self.connection.interrupt()


class _WritablePostgresTable(postgres.PostgresTable, WritableTable):
    @contextmanager
    def replacing(self, rows: Path) -> Iterator[None]:
        execute = self.connection.execute
        columns = self.stored
        execute(f"CREATE TABLE {SAVED} AS SELECT {columns} FROM {self.quoted} WITH NO DATA")
        with gzip.open(rows) as file, self.connection.cursor().copy(f"COPY {SAVED} FROM STDIN") as copy:
            while block := file.read(1 << 16):
                copy.write(block)
        execute(f"ANALYZE {SAVED}")
        live = NUMBERED.format(columns=columns, table=self.quoted)
        saved = NUMBERED.format(columns=columns, table=SAVED)
        # The table's triggers may count on the usual search path.
        execute("SET LOCAL search_path TO DEFAULT")
        execute(SWAP.format(live=live, saved=saved, table=self.quoted, columns=columns, source=SAVED))
        execute("SET CONSTRAINTS ALL IMMEDIATE")
        execute(f"SET LOCAL search_path TO {postgres.SETTINGS['search_path']}")
        execute(f"DROP TABLE {SAVED}")
        yield
        self.connection.commit()

    def interrupt(self) -> None:
        self.connection.cancel_safe(timeout=5)


@contextmanager
def open_writable(
    address: Address, warehouse: str, quoted: str, seconds: float, session: str
) -> Iterator[WritableTable]:
    if address.backend == "duckdb":
        with closing(duck.connect(address, write=True)) as file:
            yield _WritableDuckTable(file, warehouse, quoted)
    else:
        with postgres.transaction(address, seconds, "ISOLATION LEVEL READ COMMITTED, READ WRITE") as server:
            postgres.tie_to_client(server, session)
            # Readers go on, and see the old rows until the commit.
            server.execute(f"LOCK TABLE {quoted} IN EXCLUSIVE MODE")
            yield _WritablePostgresTable(server, warehouse, quoted)
