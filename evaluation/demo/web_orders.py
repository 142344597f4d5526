"""The warehouse of the `low-revenue` scenario. Days are counted from 1970, in UTC."""

import functools
import tempfile
from pathlib import Path

import duckdb

from evaluation.demo.dbt_project import Project

PROJECT = Path(__file__).with_name("storefront")
SOURCE = "storefront.raw.web_orders"
HISTORY_DAYS = 70
# For this many of the newest days, the shop has written `in_transit` for `shipped`.
FAULTY_DAYS = 3

STORES = """\
CREATE TABLE raw.stores AS
SELECT id, 'Store ' || id AS name, ['north', 'east', 'south', 'west'][id % 4 + 1] AS region
FROM range(1, 13) AS ids(id)"""
# About 900 orders a day, and a tenth more at the weekend. Of the sales, 30% are shipped.
ORDERS = f"""\
CREATE TABLE {SOURCE} AS
WITH slots AS (
  SELECT day, day * 10000 + slot AS id, DATE '1970-01-01' + day::INTEGER AS date
  FROM range($first_day, $end_day) AS days(day), range(1000) AS slots(slot)
)
SELECT id,
  CAST(1 + hash(id, 'store') % 12 AS BIGINT) AS store_id,
  CASE
    WHEN id * 37 % 100 < 7 THEN 'cancelled'
    WHEN id * 37 % 100 < 72 THEN 'collected'
    WHEN day < $first_faulty_day THEN 'shipped'
    ELSE 'in_transit'
  END AS status,
  date + to_seconds(CAST(6 * 3600 + hash(id, 'time') % (18 * 3600) AS BIGINT)) AS ordered_at,
  CAST(1200 + hash(id, 'amount') % 4800 AS BIGINT) AS amount_cents
FROM slots
WHERE id % 10000 < CASE WHEN isodow(date) > 5 THEN 960 ELSE 870 END + hash(day, 'demand') % 40"""


@functools.cache
def project() -> Project:
    return Project(PROJECT)


@functools.cache
def columns() -> dict[str, dict[str, str]]:
    """Each table's columns and their types, from an empty copy in memory."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("ATTACH ':memory:' AS storefront; USE storefront")
        _build(database, first_day=0, end_day=0)
        return project().columns(database)


def fill_warehouse(path: Path, today: int) -> None:
    """As the build of that day leaves it, with the orders up to the day before. It appears whole or not at all."""
    if path.exists() and _newest_day(path) == today - 1:
        return
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with duckdb.connect(draft) as database:
            _build(database, first_day=today - HISTORY_DAYS, end_day=today)
        # A write-ahead log left by a killed writer belongs to the old file.
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        draft.replace(path)


def _newest_day(path: Path) -> int | None:
    try:
        with duckdb.connect(path, read_only=True) as database:
            rows = database.execute(f"SELECT max(ordered_at)::DATE - DATE '1970-01-01' FROM {SOURCE}").fetchall()
    except duckdb.Error:
        return None
    newest: int | None = rows[0][0]
    return newest


def _build(database: duckdb.DuckDBPyConnection, *, first_day: int, end_day: int) -> None:
    database.execute("CREATE SCHEMA raw; CREATE SCHEMA analytics")
    database.execute(STORES)
    database.execute(ORDERS, {"first_day": first_day, "end_day": end_day, "first_faulty_day": end_day - FAULTY_DAYS})
    project().run(database)
