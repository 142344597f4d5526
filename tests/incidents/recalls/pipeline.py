"""A small pipeline that really runs in DuckDB, with faults that only its rows and its SQL show.

orders ── sales (table) ─┬─ daily_revenue (table) ── dashboard
                         └─ country_sales (table), which never reads the id
"""

from datetime import UTC, datetime

import duckdb
import yaml

from evaluation.estate.records import Estate, dataset_urn
from lineage.core.times import DAY
from tests.fixtures.desk import now
from tests.incidents.recalls.conftest import Recalling, short, tick

ORDERS, SALES, REVENUE, BY_COUNTRY = (
    dataset_urn(f"shop.main.{name}", "duckdb") for name in ("orders", "sales", "daily_revenue", "country_sales")
)
ROWS = {"id": "BIGINT", "ordered_at": "TIMESTAMP", "country": "VARCHAR", "status": "VARCHAR", "amount": "DOUBLE"}
SALES_SQL = "SELECT id, ordered_at, country, status, amount FROM shop.main.orders WHERE status IN ('paid', 'shipped')"
MODELS = {
    SALES: SALES_SQL,
    REVENUE: "SELECT CAST(ordered_at AS DATE) AS day, SUM(amount) AS revenue FROM shop.main.sales GROUP BY 1",
    BY_COUNTRY: "SELECT country, SUM(amount) AS revenue FROM shop.main.sales GROUP BY 1",
}
EVERYTHING = ["country_sales", "daily_revenue", "orders", "sales", "takings"]
BAD_DAYS = "CAST(ordered_at AS DATE) BETWEEN $today - 4 AND $today - 3"
FAULTS = {
    "duplicates": f"INSERT INTO orders SELECT * FROM orders WHERE {BAD_DAYS}",
    "missing_rows": f"DELETE FROM orders WHERE country = 'DE' AND {BAD_DAYS}",
    "distribution": f"UPDATE orders SET amount = amount * 100 WHERE {BAD_DAYS}",
}


class Pipeline:
    def __init__(self, desk, folder):
        self.desk = desk
        self.folder = folder
        self.models = dict(MODELS)
        self.write_policy()
        self.sql(
            """CREATE TABLE sound_orders AS
            SELECT i AS id, $today - INTERVAL 50 DAY + i * INTERVAL 6 MINUTE AS ordered_at,
                ['DE', 'FR', 'US'][i % 3 + 1] AS country, ['paid', 'shipped'][i % 2 + 1] AS status,
                (20 + hash(i) % 30)::DOUBLE AS amount
            FROM range(51 * 240) r(i) WHERE ordered_at < timezone('UTC', now())"""
        )
        self.reload()
        estate = Estate(now() - 40 * DAY)
        estate.table("shop.main.orders", platform="duckdb", columns=ROWS)
        self._model(estate, SALES, ORDERS, ROWS, {column: column for column in ROWS})
        total = {"revenue": "DOUBLE"}
        self._model(estate, REVENUE, SALES, {"day": "DATE", **total}, {"day": "ordered_at", "revenue": "amount"})
        made_from = {"country": "country", "revenue": "amount"}
        self._model(estate, BY_COUNTRY, SALES, {"country": "VARCHAR", **total}, made_from)
        estate.dashboard("takings", [REVENUE])
        desk.catalog.load_records(estate.records)

    def _model(self, estate, urn, parent, columns, made_from):
        derived = {column: [(parent, source)] for column, source in made_from.items()}
        estate.dbt_model(f"shop.main.{short(urn)}", [parent], platform="duckdb", columns=columns, derived=derived)
        self._describe_sql(estate, urn)

    def add(self, name, parent, sql, columns, materialization="table"):
        """Its columns are given as {name: (type, the parent's column)}."""
        urn = dataset_urn(f"shop.main.{name}", "duckdb")
        self.models[urn] = sql
        estate = Estate(now() - 40 * DAY)
        types = {column: type_ for column, (type_, _) in columns.items()}
        derived = {column: [(parent, source)] for column, (_, source) in columns.items() if source}
        about = {"platform": "duckdb", "properties": {"materialization": materialization}}
        estate.dbt_model(f"shop.main.{name}", [parent], columns=types, derived=derived, **about)
        self._describe_sql(estate, urn)
        self.desk.catalog.load_records(estate.records)
        return urn

    def _describe_sql(self, estate, urn):
        view = {"materialized": True, "viewLanguage": "SQL", "viewLogic": self.models[urn]}
        estate.add(node_of(urn), "viewProperties", {**view, "formattedViewLogic": self.models[urn]})

    def write_policy(self, **more):
        policy = {"warehouses": [{"platform": "duckdb", "url": "duckdb:///shop.duckdb"}], **more}
        (self.folder / "headwater.yaml").write_text(yaml.safe_dump(policy))

    def sql(self, statement):
        with duckdb.connect(self.folder / "shop.duckdb") as database:
            database.execute(statement.replace("$today", f"DATE '{datetime.now(UTC).date()}'"))

    def reload(self):
        self.sql("CREATE OR REPLACE TABLE orders AS FROM sound_orders")

    def edit(self, urn, sql, at):
        self.models[urn] = sql
        estate = Estate(at)
        self._describe_sql(estate, urn)
        self.desk.catalog.load_records(estate.records)

    def build(self, *urns, really=True):
        for urn in urns or self.models:
            started = tick()
            if really:
                self.sql(f"CREATE OR REPLACE TABLE {short(urn)} AS {self.models[urn]}")
            estate = Estate(now())
            estate.run(node_of(urn), started)
            estate.records[-1]["aspect"]["json"]["timestampMillis"] = tick()
            self.desk.catalog.load_records(estate.records)
        tick()

    def recall(self, **body):
        recall = Recalling(self.desk, REVENUE, column="revenue", **body)
        assert recall.ask().status_code == 200
        return recall

    def spoil(self, kind):
        self.sql(FAULTS[kind])
        self.build()
        recall = self.recall()
        (cause,) = recall.incident["diagnosis"]["causes"]
        assert (cause["asset"], cause["kind"]) == (ORDERS, kind)
        return recall


def node_of(urn):
    return urn.replace(":duckdb,", ":dbt,")


def cleared_after_verifying(recall):
    recall.ask("verify")
    return recall.holds("cleared")
