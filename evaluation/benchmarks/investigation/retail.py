"""A retailer's warehouse, in SQL that both DuckDB and Postgres run: a mart, its 20 upstream models, and one fault."""

from datetime import date, timedelta

import msgspec

from lineage.core.times import DAY

MART = "analytics.daily_revenue"
COLUMN = "net_revenue"
FACTS = "raw.sales"
# On so many of the newest days, the source says `in_transit` for `shipped`, and a filter drops those rows.
FAULTY_DAYS = 3
TIME_COLUMNS = {
    FACTS: "sold_at",
    "raw.refunds": "refunded_at",
    "analytics.fct_sales": "sold_at",
    "analytics.fct_refunds": "refunded_at",
}


class Size(msgspec.Struct, frozen=True):
    rows: int
    days: int


# Each in the order of building.
VIEWS = {
    "stg_sales": """
        SELECT id AS sale_id, customer_id, product_id, store_id, status, upper(currency) AS currency, quantity,
            quantity * unit_price AS amount, sold_at
        FROM raw.sales""",
    "stg_refunds": "SELECT id AS refund_id, sale_id, store_id, amount, refunded_at FROM raw.refunds",
    "stg_customers": "SELECT id AS customer_id, segment, is_staff FROM raw.customers",
    "stg_products": "SELECT id AS product_id, category_id, name AS product FROM raw.products",
    "stg_categories": "SELECT id AS category_id, name AS category FROM raw.categories",
    "stg_stores": "SELECT id AS store_id, region_id, name AS store FROM raw.stores",
    "stg_regions": "SELECT id AS region_id, name AS region FROM raw.regions",
    "stg_rates": "SELECT upper(currency) AS currency, rate FROM raw.rates",
    "int_sales_completed": "SELECT * FROM analytics.stg_sales WHERE status IN ('collected', 'shipped')",
    "int_sales_converted": """
        SELECT s.sale_id, s.customer_id, s.product_id, s.store_id, s.quantity, s.amount * r.rate AS amount, s.sold_at
        FROM analytics.int_sales_completed AS s JOIN analytics.stg_rates AS r ON s.currency = r.currency""",
}
TABLES = {
    "dim_customers": "SELECT customer_id, segment FROM analytics.stg_customers WHERE NOT is_staff",
    "dim_products": """
        SELECT p.product_id, p.product, c.category
        FROM analytics.stg_products AS p LEFT JOIN analytics.stg_categories AS c ON p.category_id = c.category_id""",
    "dim_stores": """
        SELECT s.store_id, s.store, r.region
        FROM analytics.stg_stores AS s LEFT JOIN analytics.stg_regions AS r ON s.region_id = r.region_id""",
    "fct_sales": """
        SELECT s.sale_id, s.store_id, c.segment, p.category, s.quantity, s.amount, s.sold_at
        FROM analytics.int_sales_converted AS s
        JOIN analytics.dim_customers AS c ON s.customer_id = c.customer_id
        JOIN analytics.dim_products AS p ON s.product_id = p.product_id""",
    "fct_refunds": "SELECT * FROM analytics.stg_refunds WHERE amount > 0",
    "daily_category_sales": """
        SELECT CAST(sold_at AS DATE) AS sale_date, store_id, category, count(*) AS sales, sum(amount) AS revenue
        FROM analytics.fct_sales GROUP BY 1, 2, 3""",
    "daily_store_sales": """
        SELECT sale_date, store_id, sum(sales) AS sales, sum(revenue) AS revenue
        FROM analytics.daily_category_sales GROUP BY 1, 2""",
    "daily_store_refunds": """
        SELECT CAST(refunded_at AS DATE) AS refund_date, store_id, sum(amount) AS refunded
        FROM analytics.fct_refunds GROUP BY 1, 2""",
    "daily_store_revenue": """
        SELECT s.sale_date, s.store_id, s.sales, s.revenue - coalesce(r.refunded, 0) AS net_revenue
        FROM analytics.daily_store_sales AS s
        LEFT JOIN analytics.daily_store_refunds AS r ON s.sale_date = r.refund_date AND s.store_id = r.store_id""",
    "daily_region_revenue": """
        SELECT d.sale_date, s.region, sum(d.sales) AS sales, sum(d.net_revenue) AS net_revenue
        FROM analytics.daily_store_revenue AS d JOIN analytics.dim_stores AS s ON d.store_id = s.store_id
        GROUP BY 1, 2""",
    "daily_revenue": """
        SELECT sale_date, sum(sales) AS sales, sum(net_revenue) AS net_revenue
        FROM analytics.daily_region_revenue GROUP BY 1""",
}
MODELS = {f"analytics.{name}": sql for name, sql in (VIEWS | TABLES).items()}


def sources(size: Size, today: date) -> dict[str, str]:
    """Each source's rows. They are numbered back from midnight, so a longer history has the same recent days."""
    seconds_apart = size.days * DAY / 1000 / size.rows
    customers = max(size.rows // size.days * 4, 100)
    first_faulty_day = today - timedelta(days=FAULTY_DAYS)
    events = f"""(
        SELECT n,
            TIMESTAMP '{today}' - INTERVAL '1 second' * CAST(n * {seconds_apart} AS DOUBLE PRECISION) AS happened_at
        FROM (SELECT CAST({size.rows} - i + 1 AS BIGINT) AS n FROM {_series(size.rows)}) AS numbered
    ) AS events"""
    return {
        FACTS: f"""
            SELECT 2000000000 - n AS id, {_draw(1, customers)} AS customer_id, {_draw(2, 2000)} AS product_id,
                {_draw(3, 20)} AS store_id,
                CASE
                    WHEN {_draw(4, 100)} <= 7 THEN 'cancelled'
                    WHEN {_draw(4, 100)} <= 72 THEN 'collected'
                    WHEN happened_at < TIMESTAMP '{first_faulty_day}' THEN 'shipped'
                    ELSE 'in_transit'
                END AS status,
                CASE {_draw(5, 5)} WHEN 1 THEN 'gbp' WHEN 2 THEN 'usd' ELSE 'eur' END AS currency,
                {_draw(6, 3)} AS quantity, CAST(5 + {_draw(7, 6000)} / 100.0 AS DECIMAL(10, 2)) AS unit_price,
                happened_at AS sold_at
            FROM {events}""",
        "raw.refunds": f"""
            SELECT 100000000 - CAST(n / 20 AS BIGINT) AS id, 2000000000 - n AS sale_id, {_draw(3, 20)} AS store_id,
                CAST({_draw(7, 6000)} / 100.0 AS DECIMAL(10, 2)) AS amount, happened_at AS refunded_at
            FROM {events} WHERE n % 20 = 0""",
        "raw.customers": f"""
            SELECT i AS id, CASE WHEN i % 6 = 0 THEN 'business' ELSE 'consumer' END AS segment, i % 97 = 0 AS is_staff
            FROM {_series(customers)}""",
        "raw.products": f"SELECT i AS id, 1 + i % 6 AS category_id, 'Product ' || i AS name FROM {_series(2000)}",
        "raw.categories": f"SELECT i AS id, 'Category ' || i AS name FROM {_series(6)}",
        "raw.stores": f"SELECT i AS id, 1 + i % 4 AS region_id, 'Store ' || i AS name FROM {_series(20)}",
        "raw.regions": f"SELECT i AS id, 'Region ' || i AS name FROM {_series(4)}",
        "raw.rates": "SELECT * FROM (VALUES ('eur', 1.00), ('gbp', 1.17), ('usd', 0.92)) AS rates (currency, rate)",
    }


def _series(last: int) -> str:
    return f"generate_series(1, {last}) AS series (i)"


def _draw(stream: int, most: int) -> str:
    """From 1 to `most`, scattered over `n`. Each stream is unrelated to the others."""
    mixed = f"((n * {48271 + 7919 * stream} + {stream}) % 2147483647)"
    return f"(1 + {mixed} * {mixed} % 2147483647 % {most})"
