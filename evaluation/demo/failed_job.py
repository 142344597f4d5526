"""The job that loads orders has failed for two nights. The alert is three tables further down."""

from evaluation.demo.calendar import Calendar, Scenario, load_nightly
from evaluation.estate.records import Estate

ORDERS = {"order_id": "BIGINT", "customer_id": "BIGINT", "product_id": "BIGINT", "ordered_at": "TIMESTAMP"}
PRODUCTS = {"product_id": "BIGINT", "category": "VARCHAR"}
FAILING_FROM = -1
ERROR = 'OperationalError: connection to "orders-db" failed: password authentication failed for user "loader"'


def build(estate: Estate, calendar: Calendar) -> Scenario:
    source = estate.table("shop.public.orders", platform="postgres", columns=ORDERS)
    raw = estate.table(
        "shop.raw.orders", columns=ORDERS, description="Orders, copied from the shop's database each night."
    )
    job = estate.job("nightly_ingest", "load_orders", inputs=[source], outputs=[raw])
    staged = estate.table("shop.staging.stg_orders", [raw], columns=ORDERS)
    # An older anomaly further upstream, which has nothing to do with the alert.
    feed = estate.table("shop.raw.supplier_feed", columns={**PRODUCTS, "fax": "VARCHAR"})
    products = estate.table("shop.marts.dim_products", [feed], columns=PRODUCTS)
    facts = estate.table("shop.marts.fct_orders", [staged, products], columns={**ORDERS, **PRODUCTS})
    sales = estate.table(
        "shop.marts.daily_sales", [facts], columns={"day": "DATE", "category": "VARCHAR", "orders": "BIGINT"}
    )
    estate.dashboard("Daily sales", [sales])

    estate.tag(raw, "PII")
    for urn in (source, raw, job, feed):
        estate.own(urn, "data-platform", domain="sales")
    for urn in (staged, products, facts, sales):
        estate.own(urn, "analytics-engineering", domain="sales")

    for number, at in calendar.nights(0).items():
        if number >= FAILING_FROM:
            estate.run(
                job, at, "FAILURE", error=ERROR, url=f"https://airflow.example.com/dags/nightly_ingest/runs/{at}"
            )
        elif number > -8:
            estate.run(job, at)
    load_nightly(estate, source, calendar.nights(-20), rows=48_300)
    for minutes, urn, rows in ((5, raw, 48_000), (25, staged, 47_900), (45, facts, 47_900), (65, sales, 2_900)):
        load_nightly(estate, urn, calendar.nights(minutes, until=FAILING_FROM), rows=rows)
    load_nightly(estate, feed, calendar.nights(5), rows=1_200, nulls={"fax": 0.1}, jumps={"fax": (-9, 0.9)})
    load_nightly(estate, products, calendar.nights(25), rows=1_180, nulls={"category": 0.01})
    return Scenario(sales)
