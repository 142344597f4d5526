"""The emulated warehouses. Tests make their rows in DuckDB and copy them over, so that DuckDB can check them."""

import json

import httpx

from lineage.core.limits import Limits
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.prober import Prober
from tests.lineage.gateways.warehouses.stores import probe_of

# For each of DuckDB's types, Snowflake's and that of BigQuery's API.
TYPES = {
    "BIGINT": ("NUMBER(38, 0)", "INTEGER"),
    "INTEGER": ("NUMBER(38, 0)", "INTEGER"),
    "DOUBLE": ("FLOAT", "FLOAT"),
    "BOOLEAN": ("BOOLEAN", "BOOLEAN"),
    "VARCHAR": ("VARCHAR", "STRING"),
    "DATE": ("DATE", "DATE"),
    "TIMESTAMP": ("TIMESTAMP_NTZ", "DATETIME"),
    "TIMESTAMP WITH TIME ZONE": ("TIMESTAMP_TZ", "TIMESTAMP"),
}


def tables_of(duck):
    """By name, the columns with their types, and the rows with their times as text."""
    tables = {}
    with duck.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for (name,) in connection.execute("SHOW TABLES").fetchall():
            rows = connection.sql(f'FROM "{name}"')
            columns = dict(zip(rows.columns, map(str, rows.types), strict=True))
            tables[name] = columns, json.loads(json.dumps(rows.fetchall(), default=str))
    return tables


class Hosted:
    prefix = "shop.sales"

    def probe(self, table="orders", **options):
        return probe_of(self.policy, f"{self.prefix}.{table}", **options)

    def query(self, sql):
        with Prober(Limits()) as prober, prober.session(self.policy) as session:
            return session.describe(sql)


class Snowflake(Hosted):
    platform = "snowflake"
    physical = "shop.sales"

    def __init__(self, policy, connection, url):
        self.url = url
        self.policy = policy
        self.connection = connection

    def run(self, sql):
        self.connection.cursor().execute(sql)

    def copy(self, duck, folder):
        self.run("CREATE SCHEMA IF NOT EXISTS shop.sales")
        for name, (columns, rows) in tables_of(duck).items():
            declared = ", ".join(f"{column} {TYPES[kind][0]}" for column, kind in columns.items())
            self.run(f"CREATE OR REPLACE TABLE shop.sales.{name} ({declared})")
            file = folder / f"{name}.json"
            file.write_text(json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))
            httpx.post(f"{self.url}/load", json=[f"shop.sales.{name}", str(file)], timeout=60).raise_for_status()


class BigQuery(Hosted):
    platform = "bigquery"
    physical = "`shop`.`Sales`"

    def __init__(self, url):
        self.policy = WarehousePolicy(platform="bigquery", url="bigquery://shop")
        self.url = url

    def copy(self, duck, folder=None, **resources):
        """`resources` has, by table, more fields of the API's resource."""
        tables = {}
        for name, (columns, rows) in tables_of(duck).items():
            fields = [{"name": column, "type": TYPES[kind][1]} for column, kind in columns.items()]
            tables[name] = {"schema": {"fields": fields}, "rows": rows, **resources.get(name, {})}
        httpx.put(f"{self.url}/tables", json=tables, timeout=60).raise_for_status()

    @property
    def jobs(self):
        """The queries since the last copy, dry runs included."""
        return httpx.get(f"{self.url}/jobs", timeout=60).json()
