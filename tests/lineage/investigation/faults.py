"""One fault of each main family, and what a diagnosis of the daily revenue should say of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

LAST_3_DAYS = "days_old(ordered_at) <= 3"


@dataclass
class Fault:
    # Takes a shop that is sound, built and published.
    plant: Callable
    table: str
    kinds: tuple[str, ...]
    # How many days ago. None if it is not confined to some days.
    days: tuple[int, ...] | None
    # Whether the right rows can be worked out from the wrong ones.
    can_be_undone: bool = True
    segment: dict[str, str] = field(default_factory=dict)
    # Gives the sound shop the tables or SQL that the fault needs.
    prepare: Callable = lambda shop: None


def in_the_rows(statement):
    def plant(shop):
        shop.change(statement)
        shop.build()

    return plant


def narrow_the_filter(shop):
    shop.edit("fct_sales", "IN ('paid', 'shipped')", "IN ('paid')")


def leave_out_of_the_job(shop):
    shop.store.run(f"DELETE FROM fct_sales WHERE {shop.day_sql} >= '{shop.ago(2)[0]}'")
    shop.build(skip=["fct_sales"])


def skip_an_incremental_run(shop):
    model = shop.models["fct_sales"]
    model.materialization = "incremental"
    model.published = model.sql + " AND o.ordered_at > (SELECT MAX(ordered_at) FROM {fct_sales})"
    shop.store.run(f"DELETE FROM fct_sales WHERE {shop.day_sql} = '{shop.ago(5)[0]}'")
    shop.build(skip=["fct_sales"])
    shop.publish(days_ago=90)
    shop.publish()


def load_nightly(shop):
    shop.change(
        "CREATE OR REPLACE TABLE orders AS SELECT * REPLACE (md5(CAST(id AS TEXT)) AS id), "
        "CAST(ordered_at AS DATE) + INTERVAL 27 HOUR AS _loaded_at FROM orders"
    )


def sell_by_lines(shop):
    """Only the lines have ids that are in order."""
    shop.change(
        "CREATE TABLE lines AS SELECT row_number() OVER (ORDER BY id, part) AS line_id, "
        "md5(CAST(id AS TEXT)) AS order_id, amount / 2 AS price FROM orders, range(2) AS parts(part)",
        "CREATE OR REPLACE TABLE orders AS SELECT * REPLACE (md5(CAST(id AS TEXT)) AS id) FROM orders",
    )
    sales = shop.models["fct_sales"]
    sales.sql = sales.sql.replace("o.amount", "l.price AS amount")
    sales.sql = sales.sql.replace("WHERE", "JOIN {lines} AS l ON l.order_id = o.id WHERE")


def add_fees_by_band(shop, join="JOIN"):
    shop.change(
        "CREATE TABLE bands AS FROM (VALUES (0, 30, 5), (30, 40, 4), (40, 50, 3), (50, 999, 2)) "
        "AS bands(from_amount, to_amount, fee)"
    )
    sales = shop.models["fct_sales"]
    sales.sql = sales.sql.replace("o.amount", "o.amount + COALESCE(b.fee, 0) AS amount")
    bands = f"{join} {{bands}} AS b ON o.amount >= b.from_amount AND o.amount < b.to_amount"
    sales.sql = sales.sql.replace("WHERE", f"{bands} WHERE")


def filter_by(test):
    def prepare(shop):
        sales = shop.models["fct_sales"]
        sales.sql = f"SELECT o.id, o.ordered_at, o.country AS category, o.amount FROM {{stg_orders}} AS o WHERE {test}"

    return prepare


def sell_only_some_categories(shop):
    shop.models["fct_sales"].sql += " AND p.category IN ('toys', 'books', 'garden')"


def report_on_a_calendar(shop):
    """The mart's days count up from the first order."""
    days = (
        "SELECT CAST(unnest(generate_series(first_day, last_day, INTERVAL 1 DAY)) AS DATE) AS day "
        "FROM (SELECT MIN({day}) AS first_day, MAX({day}) AS last_day FROM {stg_orders}) AS bounds"
    )
    mart = shop.models["daily_revenue"]
    totals = mart.sql
    mart.sql = (
        f"SELECT c.day, COALESCE(t.revenue, 0) AS revenue FROM ({days}) AS c LEFT JOIN ({totals}) AS t ON t.day = c.day"
    )


NULL_TIMES = "UPDATE orders SET ordered_at = NULL WHERE days_old(ordered_at) = 6 AND roll(id, 'null', 7) = 0"
LOWER_KEYS = f"UPDATE orders SET product_id = lower(product_id) WHERE country <> 'US' AND {LAST_3_DAYS}"

FAULTS = {
    "duplicates": Fault(
        in_the_rows("INSERT INTO orders SELECT * FROM orders WHERE days_old(ordered_at) IN (3, 4)"),
        "orders",
        ("duplicates",),
        (3, 4),
    ),
    "new value": Fault(
        in_the_rows(f"UPDATE orders SET status = 'in_transit' WHERE status = 'shipped' AND {LAST_3_DAYS}"),
        "orders",
        ("new_value",),
        (1, 2, 3),
        segment={"status": "in_transit"},
    ),
    "unit change": Fault(
        in_the_rows(f"UPDATE orders SET amount = amount * 100 WHERE {LAST_3_DAYS}"),
        "orders",
        ("distribution",),
        (1, 2, 3),
    ),
    "missing segment": Fault(
        in_the_rows(f"DELETE FROM orders WHERE country = 'DE' AND {LAST_3_DAYS}"),
        "orders",
        ("missing_rows",),
        (1, 2, 3),
        can_be_undone=False,
        segment={"country": "DE"},
    ),
    "missing hours": Fault(
        in_the_rows("DELETE FROM orders WHERE hour(ordered_at) BETWEEN 12 AND 17 AND days_old(ordered_at) IN (2, 3)"),
        "orders",
        ("missing_rows",),
        (2, 3),
        can_be_undone=False,
    ),
    "time zone shift": Fault(
        in_the_rows(f"UPDATE orders SET ordered_at = ordered_at + INTERVAL 8 HOUR WHERE {LAST_3_DAYS}"),
        "orders",
        ("time_shift",),
        (1, 2, 3),
        can_be_undone=False,
    ),
    "lost dimension rows": Fault(
        in_the_rows("DELETE FROM products WHERE roll(id, 'lost', 3) = 0"),
        "products",
        ("missing_rows", "join_mismatch"),
        None,
        can_be_undone=False,
    ),
    "reformatted keys": Fault(
        in_the_rows(LOWER_KEYS),
        "orders",
        ("join_mismatch",),
        (1, 2, 3),
        can_be_undone=False,
    ),
    "reformatted keys under IN": Fault(
        in_the_rows(LOWER_KEYS),
        "orders",
        ("join_mismatch",),
        (1, 2, 3),
        can_be_undone=False,
        prepare=filter_by("o.product_id IN (SELECT id FROM {dim_products} WHERE category <> 'toys')"),
    ),
    "reformatted keys under EXISTS": Fault(
        in_the_rows(LOWER_KEYS),
        "orders",
        ("join_mismatch",),
        (1, 2, 3),
        can_be_undone=False,
        prepare=filter_by("EXISTS (SELECT 1 FROM {dim_products} AS p WHERE p.id = o.product_id)"),
    ),
    "null times among ids in order": Fault(
        in_the_rows(NULL_TIMES), "orders", ("missing_rows",), (6,), can_be_undone=False
    ),
    "null times with load times": Fault(
        in_the_rows(NULL_TIMES), "orders", ("missing_rows",), (6,), can_be_undone=False, prepare=load_nightly
    ),
    "a few orders lost under their lines": Fault(
        in_the_rows("DELETE FROM orders WHERE days_old(ordered_at) = 6 AND roll(id, 'lost', 7) = 0"),
        "orders",
        ("missing_rows",),
        (6,),
        can_be_undone=False,
        prepare=sell_by_lines,
    ),
    "a few nulls where there were none": Fault(
        in_the_rows(f"UPDATE orders SET amount = NULL WHERE id % 25 = 0 AND {LAST_3_DAYS}"),
        "orders",
        ("null_rate",),
        (1, 2, 3),
        can_be_undone=False,
    ),
    "lost band": Fault(
        in_the_rows("DELETE FROM bands WHERE from_amount = 30"),
        "bands",
        ("missing_rows",),
        None,
        can_be_undone=False,
        prepare=add_fees_by_band,
    ),
    "test rows of one product": Fault(
        in_the_rows(
            "INSERT INTO orders SELECT * REPLACE (id + 90000 AS id, 'P-100' AS product_id, ordered_at + INTERVAL 1 "
            f"MINUTE AS ordered_at) FROM orders WHERE id % 5 < 2 AND {LAST_3_DAYS}"
        ),
        "orders",
        ("volume",),
        (1, 2, 3),
        can_be_undone=False,
        prepare=lambda shop: shop.change(
            "INSERT INTO products SELECT 'P-' || (180 + n), 'toys' FROM range(200) AS numbers(n)",
            "UPDATE orders SET product_id = 'P-' || (100 + roll(id, 'product', 280))",
        ),
    ),
    "respelt value of a dimension": Fault(
        in_the_rows("UPDATE products SET category = 'Gardening' WHERE category = 'garden'"),
        "products",
        ("new_value",),
        None,
        can_be_undone=False,
        segment={"category": "Gardening"},
        prepare=sell_only_some_categories,
    ),
    "copies in a list of two columns": Fault(
        in_the_rows("INSERT INTO products SELECT * FROM products WHERE roll(id, 'copy', 3) = 0"),
        "products",
        ("duplicates",),
        None,
    ),
    "edit": Fault(narrow_the_filter, "fct_sales", ("sql_change",), None),
    "not rebuilt": Fault(leave_out_of_the_job, "fct_sales", ("not_rebuilt",), (1, 2)),
    "hole in an incremental": Fault(skip_an_incremental_run, "fct_sales", ("missing_rows", "not_rebuilt"), (5,)),
}


def spoil(shop, name):
    """Deploys the shop and plants the fault. Gives the revenue by day from before it."""
    FAULTS[name].prepare(shop)
    shop.build()
    shop.publish(days_ago=95)
    sound = shop.revenue()
    FAULTS[name].plant(shop)
    shop.publish()
    return sound
