"""A small pipeline that really runs, in any of the test warehouses.

    orders ─── stg_orders (view) ──┬── fct_sales ─┬─ daily_revenue
    products ─ dim_products ───────┘              └─ category_revenue

The raw rows are made and changed in a scratch DuckDB, so one statement plants a fault in any warehouse.
"""

import string
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
from msgspec.structs import replace
from sqlalchemy import make_url

from evaluation.estate.records import Estate, dataset_urn
from lineage.core.times import DAY, HOUR, parse_time
from lineage.core.urns import name_of
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.signals.policy import DiagnosisPolicy

# A Thursday, with no public holiday in the month before it.
TODAY = date(2026, 3, 26)
TYPES = {int: "BIGINT", float: "DOUBLE", Decimal: "DECIMAL", datetime: "TIMESTAMP", date: "DATE"}

PRODUCTS = """
CREATE TABLE products AS
SELECT 'P-' || (100 + n) AS id, ['toys', 'books', 'garden', 'tools'][n % 4 + 1] AS category
FROM range(80) AS numbers(n)
"""
# Half of the candidates are kept, so that days differ by chance. The shop is open from 08:00 to 22:00.
ORDERS = """
CREATE TABLE orders AS
WITH kept AS (
    SELECT n, ago({days} - n // {candidates}) + INTERVAL (8 * 3600 + roll(n, 'time', 14 * 3600)) SECOND AS ordered_at
    FROM range({days} * {candidates}) AS numbers(n)
    WHERE roll(n, 'kept', 2) = 0
)
SELECT
    7000000 + row_number() OVER (ORDER BY ordered_at, n) AS id,
    ordered_at,
    'P-' || (100 + roll(n, 'product', 80)) AS product_id,
    ['DE', 'FR', 'US'][roll(n, 'country', 3) + 1] AS country,
    ['paid', 'paid', 'shipped', 'shipped', 'cancelled'][roll(n, 'status', 5) + 1] AS status,
    CAST(20 + roll(n, 'amount', 160) / 4 AS DOUBLE) AS amount
FROM kept
ORDER BY id
"""
# After a DELETE that stands for orders which were never placed: skipped ids would show that rows were lost.
RENUMBER = "CREATE OR REPLACE TABLE orders AS SELECT * REPLACE (row_number() OVER (ORDER BY id) AS id) FROM orders"


@dataclass
class Model:
    """In `sql`, {orders} stands for that table, and {day} for the day of `ordered_at`."""

    sql: str
    materialization: str = "table"
    # What the catalog has in the place of `sql`. Empty for no SQL at all.
    published: str | None = None
    file: str = ""

    @property
    def parents(self):
        names = {name for _, name, _, _ in string.Formatter().parse(self.sql)}
        return sorted(names - {None, "day"})


def standard_models():
    return {
        "stg_orders": Model("SELECT id, ordered_at, product_id, country, status, amount FROM {orders}", "view"),
        "dim_products": Model("SELECT id, category FROM {products}"),
        "fct_sales": Model(
            "SELECT o.id, o.ordered_at, o.product_id, o.country, p.category, o.amount "
            "FROM {stg_orders} AS o JOIN {dim_products} AS p ON p.id = o.product_id "
            "WHERE o.status IN ('paid', 'shipped')"
        ),
        "daily_revenue": Model("SELECT {day} AS day, SUM(amount) AS revenue FROM {fct_sales} GROUP BY 1"),
        "category_revenue": Model(
            "SELECT {day} AS day, category, SUM(amount) AS revenue FROM {fct_sales} GROUP BY 1, 2"
        ),
    }


class Shop:
    """It has orders up to the end of yesterday, and is asked at 09:00 UTC."""

    def __init__(self, store, catalog, *, today=TODAY, days=28, per_day=200):
        self.store = store
        self.catalog = catalog
        self.today = today
        self.at = parse_time(f"{today}T09:00:00Z")
        self.models = standard_models()
        self.day_sql = "DATE(ordered_at)" if store.platform == "sqlite" else "CAST(ordered_at AS DATE)"
        # By table, the columns that the catalog tags as PII.
        self.pii = {}
        self._built = []
        self._is_published = False
        self.scratch = duckdb.connect(config={"threads": 1})
        self.change(
            f"CREATE MACRO ago(days) AS DATE '{today}' - CAST(days AS INTEGER)",
            "CREATE MACRO roll(n, salt, sides) AS CAST(md5_number_lower(n || salt) % sides AS INTEGER)",
            f"CREATE MACRO days_old(moment) AS DATE '{today}' - CAST(moment AS DATE)",
            PRODUCTS,
            ORDERS.format(days=days, candidates=2 * per_day),
        )

    def ago(self, *days):
        """Those days as a finding lists them."""
        return tuple(sorted((self.today - timedelta(days=count)).isoformat() for count in days))

    def urn(self, name):
        return dataset_urn(f"{self.store.prefix}.{name}", self.store.platform)

    def dbt_urn(self, name):
        return dataset_urn(f"{self.store.prefix}.{name}", "dbt")

    def table(self, name):
        return f"main.{name}" if self.store.platform == "sqlite" else f"{self.store.prefix}.{name}"

    def compile(self, sql):
        tables = {name: self.table(name) for name in (*self.sources(), *self.models)}
        return sql.format(day=self.day_sql, **tables)

    def sources(self):
        return [name for (name,) in self.scratch.execute("SHOW TABLES").fetchall()]

    def change(self, *statements):
        """Changes the raw rows. The warehouse gets them at the next `build`."""
        for statement in statements:
            self.scratch.execute(statement)

    def build(self, *, skip=()):
        """Loads the raw tables, and builds every model but those to skip."""
        with self.store.connect() as connection:
            connection.execute("BEGIN")
            for kind, name in reversed(self._built):
                if name not in skip:
                    connection.execute(f"DROP {kind} IF EXISTS {name}")
            self._built = []
            for name in self.sources():
                self._load(connection, name)
                self._built.append(("TABLE", name))
            for name, model in self.models.items():
                kind = "VIEW" if model.materialization == "view" else "TABLE"
                if name not in skip:
                    connection.execute(f"CREATE {kind} {name} AS {self.compile(model.sql)}")
                self._built.append((kind, name))
            connection.execute("COMMIT")
            if self.store.platform == "postgres":
                connection.execute("ANALYZE " + ", ".join(name for kind, name in self._built if kind == "TABLE"))

    def _load(self, connection, name):
        rows = self.scratch.table(name)
        if self.store.platform == "duckdb":
            file = self.store.url.removeprefix("duckdb:///") + ".parquet"
            rows.write_parquet(file)
            connection.execute(f"CREATE TABLE {name} AS FROM read_parquet('{file}')")
            return
        types = [str(type_).replace("DOUBLE", "DOUBLE PRECISION") for type_ in rows.types]
        columns = ", ".join(f'"{column}" {type_}' for column, type_ in zip(rows.columns, types, strict=True))
        connection.execute(f"CREATE TABLE {name} ({columns})")
        as_text = rows.project("CAST(COLUMNS(*) AS VARCHAR)").fetchall()
        if self.store.platform == "sqlite":
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(types))})", as_text)
            return
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in as_text:
                copy.write_row(row)

    def query(self, sql):
        with self.store.connect() as connection:
            return connection.execute(sql).fetchall()

    def revenue(self):
        """By day, as the mart has it."""
        return {str(day): float(total or 0) for day, total in self.query("SELECT day, revenue FROM daily_revenue")}

    def publish(self, *, days_ago=0):
        """Ingests the pipeline as it is now. The first time, the catalog is said to have known it for months."""
        times = [self.at - days_ago * DAY - HOUR]
        if not self._is_published:
            times.insert(0, self.at - 100 * DAY)
        self._is_published = True
        with self.store.connect() as connection:
            columns = {name: _columns(connection, name) for name in (*self.sources(), *self.models)}
        for at in times:
            estate = Estate(at)
            for name in columns:
                self._describe(estate, name, columns[name])
            self.catalog.load_records(estate.records)

    def _describe(self, estate, name, columns):
        full_name = f"{self.store.prefix}.{name}"
        model = self.models.get(name)
        if model is None:
            estate.table(full_name, platform=self.store.platform)
        else:
            properties = {"materialization": model.materialization, "dbt_file_path": model.file or f"models/{name}.sql"}
            parents = [self.urn(parent) for parent in model.parents]
            estate.dbt_model(full_name, parents, platform=self.store.platform, properties=properties)
            if sql := self.compile(model.sql if model.published is None else model.published):
                code = {"viewLanguage": "SQL", "viewLogic": sql, "formattedViewLogic": sql}
                estate.add(self.dbt_urn(name), "viewProperties", {"materialized": True, **code})
        tagged = {"globalTags": {"tags": [{"tag": "urn:li:tag:PII"}]}}
        estate.schema(self.urn(name), columns, more=dict.fromkeys(self.pii.get(name, ()), tagged))

    def forget(self):
        """Empties the catalog, so that what is published next has no earlier version."""
        self.catalog.reset()
        self._is_published = False

    def deploy(self):
        self.build()
        self.publish()

    def edit(self, name, old, new, *, days_ago=2):
        """Changes a published model's SQL. The catalog saw the old SQL a day before the new."""
        assert old in self.models[name].sql
        self.publish(days_ago=days_ago + 1)
        self.models[name].sql = self.models[name].sql.replace(old, new)
        self.build()
        self.publish(days_ago=days_ago)
        self.publish()

    def map_column(self, parent, source, name, column):
        """Publishes that a model with one parent makes this column from that one."""
        estate = Estate(self.at - HOUR)
        estate.lineage(self.dbt_urn(name), [self.urn(parent)], {column: [(self.urn(parent), source)]})
        self.catalog.load_records(estate.records)

    def fail_test(self, name, test, **arguments):
        """Files a dbt test on the table, which passed yesterday and failed this morning."""
        estate = Estate(self.at - HOUR)
        urn = estate.assertion(self.urn(name), test, {self.at - DAY - HOUR: "SUCCESS", self.at - HOUR: "FAILURE"})
        tested = {"dataset": self.urn(name), "scope": "DATASET_ROWS", "operator": "_NATIVE_", "nativeType": test}
        estate.add(
            urn, "assertionInfo", {"type": "DATASET", "datasetAssertion": {**tested, "nativeParameters": arguments}}
        )
        self.catalog.load_records(estate.records)

    def warehouse(self, **settings):
        return replace(self.store.policy, **settings)

    def wrong_login(self):
        """The test's own Postgres, with a password that it refuses."""
        url = make_url(self.store.url).set(password="not-the-password")
        return self.warehouse(url=url.render_as_string(hide_password=False))

    def investigator(self, *, policy=None, limits=None, warehouse=None, repositories=()):
        reader = Catalog(CatalogSettings(self.catalog.url), limits)
        warehouses = [warehouse or self.store.policy]
        return Investigator(reader, policy or DiagnosisPolicy(), warehouses=warehouses, repositories=repositories)

    def investigate(self, name="daily_revenue", column="revenue", *, complaint=None, **settings):
        """The snapshot and the diagnosis."""
        investigator = self.investigator(**settings)
        with investigator.catalog:
            return investigator.diagnose(self.urn(name), at=self.at, column=column, complaint=complaint)

    def diagnose(self, *subject, **options):
        return self.investigate(*subject, **options)[1]


def _columns(connection, name):
    cursor = connection.execute(f"SELECT * FROM {name} LIMIT 50")
    rows = cursor.fetchall()
    columns = {}
    for place, description in enumerate(cursor.description):
        sample = next((row[place] for row in rows if row[place] is not None), "")
        columns[description[0]] = TYPES.get(type(sample), "VARCHAR")
    return columns


def short(urn):
    return name_of(urn).rpartition(".")[2]


def blamed(diagnosis):
    """Each cause's table and kind."""
    return [(short(cause.asset), cause.kind.value) for cause in diagnosis.causes]


def blamed_tables(diagnosis):
    return {short(cause.asset) for cause in diagnosis.causes}


def gaps(diagnosis):
    """By table, why it was not fully examined."""
    reasons = {}
    for gap in diagnosis.coverage.gaps:
        reasons[short(gap.asset)] = reasons.get(short(gap.asset), "") + gap.reason
    return reasons
