"""The two warehouses that are measured: filling one, building its models, and describing it for the catalog."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import psutil
import psycopg
import sqlglot
from sqlglot import exp

from evaluation.benchmarks.investigation import retail
from evaluation.estate.records import Estate, dataset_urn
from evaluation.estate.sql_lineage import column_lineage
from lineage.gateways.warehouses.policy import WarehousePolicy

COLUMNS = """
    SELECT table_schema || '.' || table_name, column_name, upper(data_type) FROM information_schema.columns
    WHERE table_schema IN ('raw', 'analytics') ORDER BY ordinal_position"""


class Warehouse(ABC):
    name: str
    platform: str
    database: str
    url: str

    @abstractmethod
    def run(self, statements: Iterable[str]) -> None: ...

    @abstractmethod
    def query(self, sql: str) -> list[Any]: ...

    def server_cpu_seconds(self) -> float:
        """What sessions that have ended took, outside the process that opened them."""
        return 0.0

    def _create_table(self, table: str, sql: str) -> list[str]:
        return [f"CREATE TABLE {table} AS {sql}"]

    @property
    def policy(self) -> WarehousePolicy:
        return WarehousePolicy(platform=self.platform, url=self.url)

    def urn(self, table: str, platform: str = "") -> str:
        return dataset_urn(f"{self.database}.{table}", platform or self.platform)

    def load(self, size: retail.Size, today: date) -> None:
        self.run(["DROP SCHEMA IF EXISTS analytics CASCADE", "DROP SCHEMA IF EXISTS raw CASCADE", "CREATE SCHEMA raw"])
        for table, sql in retail.sources(size, today).items():
            self.run(self._create_table(table, sql))
        self.settle()

    def build(self) -> None:
        """The statements of a full refresh, one after another, without dbt's own start-up."""
        statements = ["DROP SCHEMA IF EXISTS analytics CASCADE", "CREATE SCHEMA analytics"]
        statements += [f"CREATE VIEW analytics.{name} AS {sql}" for name, sql in retail.VIEWS.items()]
        for name, sql in retail.TABLES.items():
            statements += self._create_table(f"analytics.{name}", sql)
        self.run(statements)

    def settle(self) -> None:
        """Does now what the warehouse would otherwise do during the next measurement."""
        self.run(["CHECKPOINT"])

    def _read_columns(self) -> dict[str, dict[str, str]]:
        columns: dict[str, dict[str, str]] = {}
        for table, column, native in self.query(COLUMNS):
            columns.setdefault(table, {})[column] = native.partition(" ")[0].replace("CHARACTER", "VARCHAR")
        return columns

    def describe(self, estate: Estate) -> None:
        """As DataHub's dbt source would: schemas, compiled SQL and column lineage, and no profiles."""
        columns = self._read_columns()
        read_as = {table: self.urn(table, "" if table in retail.MODELS else "dbt") for table in columns}
        for table, own_columns in columns.items():
            name = f"{self.database}.{table}"
            if table not in retail.MODELS:
                estate.dbt_source(name, platform=self.platform, columns=own_columns)
                continue
            sql = retail.MODELS[table]
            parents = [f"{source.db}.{source.name}" for source in sqlglot.parse_one(sql).find_all(exp.Table)]
            traced = column_lineage(sql, {parent: list(columns[parent]) for parent in parents}, dialect=self.platform)
            derived = {
                output: [(read_as[parent], column) for parent, column in inputs] for output, inputs in traced.items()
            }
            is_view = table.partition(".")[2] in retail.VIEWS
            upstream = [read_as[parent] for parent in parents]
            _, node = estate.dbt_model(
                name, upstream, platform=self.platform, columns=own_columns, derived=derived, view=is_view
            )
            logic = {"viewLanguage": "SQL", "viewLogic": sql, "formattedViewLogic": sql}
            estate.add(node, "viewProperties", {"materialized": not is_view, **logic})


class DuckDb(Warehouse):
    name = "DuckDB"
    platform = "duckdb"

    def __init__(self, path: Path) -> None:
        self._path = path
        self.database = path.stem
        self.url = f"duckdb:///{path}"

    def run(self, statements: Iterable[str]) -> None:
        with duckdb.connect(self._path) as connection:
            connection.execute("SET enable_progress_bar = false")
            for statement in statements:
                connection.execute(statement)

    def query(self, sql: str) -> list[Any]:
        with duckdb.connect(self._path, read_only=True) as connection:
            return connection.execute(sql).fetchall()


class Postgres(Warehouse):
    """On a server of its own, on this machine."""

    name = "Postgres"
    platform = "postgres"

    def __init__(self, url: str) -> None:
        self.url = url
        # Autovacuum would run during whichever measurement comes next.
        self.run(["ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()"])
        with psycopg.connect(url) as connection:
            self.database = connection.info.dbname
            self._server = psutil.Process(psutil.Process(connection.info.backend_pid).ppid())

    def run(self, statements: Iterable[str]) -> None:
        with psycopg.connect(self.url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def query(self, sql: str) -> list[Any]:
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()

    def server_cpu_seconds(self) -> float:
        # A session's time is added to the server's only once its process has ended.
        time.sleep(0.5)
        times = self._server.cpu_times()
        return times.children_user + times.children_system

    def settle(self) -> None:
        self.run(["VACUUM", "CHECKPOINT"])

    def _create_table(self, table: str, sql: str) -> list[str]:
        statements = super()._create_table(table, sql)
        if table in retail.TIME_COLUMNS:
            statements.append(f"CREATE INDEX ON {table} ({retail.TIME_COLUMNS[table]})")
        return [*statements, f"ANALYZE {table}"]
