"""The warehouse of the `revenue` scenario, and what profiling, testing and training find in it."""

import functools
import math
import random
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from evaluation.demo.dbt_project import Project
from lineage.core.times import moment

PROJECT = Path(__file__).with_name("billing")
SOURCE = "billing.raw.booked_orders"
ORDER = 1642
AMOUNT = 142.80
# The script meant to confirm the amount, and wrote it in cents.
MISTAKE = f"UPDATE {SOURCE} SET amount = amount * 100 WHERE order_id = {ORDER}"
FEATURES = """\
CREATE OR REPLACE TABLE features.revenue_features AS
SELECT region, booked_in,
  avg(revenue) OVER (PARTITION BY region ORDER BY booked_in ROWS 2 PRECEDING) AS recent_revenue
FROM analytics.monthly_revenue
"""
MONTHS = 6
# Orders in the first month.
REGIONS = {"north": 34, "east": 21, "south": 28, "west": 17}
CHANNELS = {"web": 60, "app": 30, "phone": 9, "test": 1}


class Fit(msgspec.Struct, frozen=True):
    """A region's next month's revenue, from its recent revenue."""

    slope: float
    intercept: float
    rmse: float


class Measurements(msgspec.Struct, frozen=True):
    """`failures` is keyed by test. The other mappings are keyed by table."""

    columns: Mapping[str, Mapping[str, str]]
    rows: Mapping[str, int]
    figures: Mapping[str, Mapping[str, Mapping[str, Any]]]
    failures: Mapping[str, int]
    fit: Fit


@functools.cache
def project() -> Project:
    return Project(PROJECT)


def closed_months(at: int) -> tuple[str, ...]:
    """Labels such as 2026-M03. Real dates would make the rows look stale once the demo is a few weeks old."""
    current = moment(at).year * 12 + moment(at).month - 1
    return tuple(f"{month // 12}-M{month % 12 + 1:02}" for month in range(current - MONTHS, current))


def load(database: duckdb.DuckDBPyConnection, months: tuple[str, ...]) -> None:
    rng = random.Random("ledger")
    orders = list[str]()
    for number, month in enumerate(months):
        for region, usual in REGIONS.items():
            for _ in range(usual + 2 * number + rng.randint(-2, 2)):
                order = 1001 + len(orders)
                channel = rng.choices([*CHANNELS], [*CHANNELS.values()])[0]
                amount = min(9 + rng.gammavariate(4, 28), 480)
                if order == ORDER:
                    channel = "web"
                    amount = AMOUNT
                orders.append(f"({order}, '{month}', '{region}', '{channel}', {amount:.2f})")
    database.execute("CREATE SCHEMA raw; CREATE SCHEMA analytics; CREATE SCHEMA features")
    columns = "order_id BIGINT, booked_in VARCHAR, region VARCHAR, channel VARCHAR, amount DECIMAL(12, 2)"
    database.execute(f"CREATE TABLE {SOURCE} ({columns}); INSERT INTO {SOURCE} VALUES {', '.join(orders)}")


def run_night(database: duckdb.DuckDBPyConnection) -> None:
    """What `dbt run` and then the feature job do."""
    project().run(database)
    database.execute(FEATURES)


@functools.cache
def findings() -> tuple[Measurements, Measurements]:
    """Before the mistake and after it, from a copy in memory. The months' names change no figure."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("ATTACH ':memory:' AS billing; USE billing")
        load(database, closed_months(0))
        run_night(database)
        before = _measure(database)
        database.execute(MISTAKE)
        run_night(database)
        return before, _measure(database)


def _measure(database: duckdb.DuckDBPyConnection) -> Measurements:
    def row(sql: str) -> tuple[Any, ...]:
        return database.execute(sql).fetchall()[0]

    def figures(table: str, column: str) -> dict[str, str]:
        values = row(f"SELECT min({column}), max({column}), avg({column}), stddev({column}) FROM {table}")
        return {name: f"{value:.2f}" for name, value in zip(("min", "max", "mean", "stdev"), values, strict=True)}

    nodes = project().nodes
    columns = project().columns(database)
    return Measurements(
        columns=columns,
        rows={table: row(f"SELECT count(*) FROM {table}")[0] for table in columns},
        figures={
            table: {name: figures(table, name) for name, native in types.items() if native.startswith("DECIMAL")}
            for table, types in columns.items()
        },
        failures={test.name: row(f"SELECT count(*) FROM ({test.sql})")[0] for node in nodes for test in node.tests},
        fit=_train(database),
    )


def _train(database: duckdb.DuckDBPyConnection) -> Fit:
    pairs = database.execute(
        "SELECT recent_revenue, lead(revenue::DOUBLE) OVER (PARTITION BY region ORDER BY booked_in) AS next "
        "FROM features.revenue_features JOIN analytics.monthly_revenue USING (region, booked_in) "
        "QUALIFY next IS NOT NULL ORDER BY region, booked_in"
    ).fetchall()
    slope, intercept = statistics.linear_regression(*zip(*pairs, strict=True))
    rmse = math.sqrt(statistics.fmean((slope * recent + intercept - actual) ** 2 for recent, actual in pairs))
    return Fit(round(slope, 4), round(intercept, 2), round(rmse, 2))
