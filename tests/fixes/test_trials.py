"""A trial's statement on the other warehouses that can run here."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from lineage.core.limits import Limits
from lineage.fixes.goals import Goal
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.tables import find_table
from lineage.gateways.warehouses.trials import measure
from lineage.sql.guard import safe_select

TABLE = """CREATE TABLE tried AS SELECT 'secret@x' AS "Email" UNION ALL SELECT NULL"""


@pytest.fixture
def on_postgres(postgres_server):
    url = f"{postgres_server.url.rpartition('/')[0]}/postgres"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(TABLE)
        yield WarehousePolicy("postgres", url)
        connection.execute("DROP TABLE tried")


@pytest.fixture
def on_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute(TABLE)
    return WarehousePolicy("sqlite", f"sqlite:///{tmp_path / 'db'}")


def measured(warehouse, sql, goal):
    with Prober(Limits()) as prober, prober.session(warehouse) as session:
        return measure(session, find_table(session, "tried"), safe_select(sql, session.dialect.name), goal, "")


@pytest.mark.parametrize("name", ["on_postgres", "on_sqlite"])
def test_a_figure_is_measured_on_a_querys_rows(request, name):
    warehouse, goal = request.getfixturevalue(name), Goal(column="email", figure="null_share")
    found = measured(warehouse, """with t as (select "Email" from tried where 'a' like '%') select * from t;""", goal)
    assert (found.rows, found.value) == (2, 0.5)
    assert "Email" in measured(warehouse, "select 1 as other", goal).error


def test_an_error_among_the_rows_quotes_none_of_them(on_postgres):
    error = measured(on_postgres, 'select "Email"::int as n from tried', Goal()).error
    assert "failed while reading the rows" in error and "secret" not in error
