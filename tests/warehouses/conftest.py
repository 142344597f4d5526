"""The same tables in DuckDB, SQLite and a real Postgres."""

import contextlib
import sqlite3
import uuid

import duckdb
import psycopg
import pytest

from tests.warehouses.stores import Store


@pytest.fixture
def duck(tmp_path):
    path = tmp_path / "shop.duckdb"

    @contextlib.contextmanager
    def connect():
        with duckdb.connect(path) as connection:
            connection.execute("SET TimeZone = 'Pacific/Auckland'")
            yield connection

    return Store("duckdb", f"duckdb:///{path}", "shop.main", connect)


@pytest.fixture
def lite(tmp_path):
    path = tmp_path / "shop.db"
    return Store(
        "sqlite",
        f"sqlite:///{path}",
        "shop.main",
        lambda: contextlib.closing(sqlite3.connect(path, isolation_level=None)),
    )


@pytest.fixture(scope="session")
def shop_url(postgres_server):
    server = postgres_server.url.rpartition("/")[0]
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE shop")
        connection.execute("ALTER DATABASE shop SET timezone TO 'America/Los_Angeles'")
    return f"{server}/shop"


@pytest.fixture
def postgres(shop_url):
    schema = f"s{uuid.uuid4().hex}"
    store = Store(
        "postgres",
        shop_url,
        f"shop.{schema}",
        lambda: psycopg.connect(shop_url, autocommit=True, options=f"-c search_path={schema}"),
    )
    store.run(f"CREATE SCHEMA {schema}")
    yield store
    store.run(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["duck", "lite", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)
