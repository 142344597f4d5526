"""A trial's statement on the other warehouses that can run here."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from lineage.core.limits import Limits
from lineage.core.snapshot import Asset
from lineage.fixes import data_tests
from lineage.fixes.effects import judge_effect
from lineage.fixes.goals import Goal
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.tables import find_table
from lineage.gateways.warehouses.trials import measure
from lineage.investigation.repairs.trials import SqlTrial
from lineage.investigation.result import Effect, Point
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
    warehouse = request.getfixturevalue(name)
    goal = Goal(column="email", figure="null_share")
    found = measured(warehouse, """with t as (select "Email" from tried where 'a' like '%') select * from t;""", goal)
    assert found.rows == 2
    assert found.value == 0.5
    assert "Email" in measured(warehouse, "select 1 as other", goal).error


def test_an_error_among_the_rows_quotes_none_of_them(on_postgres):
    error = measured(on_postgres, 'select "Email"::int as n from tried', Goal()).error
    assert "failed while reading the rows" in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ((100, 98), "cures"),
        ((60, 60), "not_cured"),
        ((100, 60), "not_cured"),
        ((140, 60), "not_cured"),
        ((150, 150), "not_cured"),
    ],
)
def test_a_cure_moves_each_day_as_far_as_the_fault_did(after, verdict):
    days = ("2026-03-01", "2026-03-02")
    # The stored table is 10 above what its SQL gives.
    figures = {"observed": 140, "without": 220, "days": days, "series": tuple(Point(day, 70, 110) for day in days)}
    effect = Effect(
        asset="a", column="revenue", measure="revenue", summary="", method="undone", reproduce="", **figures
    )
    tried = SqlTrial(before=dict.fromkeys(days, 60), after=dict(zip(days, after, strict=True)), measure="revenue")
    assert judge_effect("a", effect, tried, current_sql="", at=0).verdict == verdict
    assert judge_effect("a", None, tried, current_sql="", at=0).verdict == "untried"


def test_the_offered_tests_run_on_postgres(on_postgres):
    subject = data_tests.subject_of(Asset("urn", dbt_id="model.shop.sales"))
    rows = "(select current_date - n as sold_on, n % 9 as id from generate_series(4, 40) as n where n <> 6)"
    figures = data_tests.daily_figures(subject, "sold_on", "sum(id)", 7)
    failing = {
        1: [data_tests.is_fresh(subject, "sold_on", 1), data_tests.has_every_day(subject, "sold_on", 7)],
        3: [data_tests.within_bound(subject, figures, "", "", "figure > 0.5 * usual")],
        9: [data_tests.unique(subject, ["id"])],
        0: [data_tests.relationships(subject, "id", subject, "id"), data_tests.keeps_rows(subject, subject, "<", 0.9)],
    }
    with psycopg.connect(on_postgres.url) as connection:
        for count, tests in failing.items():
            for test in tests:
                assert len(connection.execute(test.sql.replace(subject.relation, rows)).fetchall()) == count, test.sql
