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
        in_the_rows(f"UPDATE orders SET product_id = lower(product_id) WHERE country <> 'US' AND {LAST_3_DAYS}"),
        "orders",
        ("join_mismatch",),
        (1, 2, 3),
        can_be_undone=False,
    ),
    "edit": Fault(narrow_the_filter, "fct_sales", ("sql_change",), None),
    "not rebuilt": Fault(leave_out_of_the_job, "fct_sales", ("not_rebuilt",), (1, 2)),
    "hole in an incremental": Fault(skip_an_incremental_run, "fct_sales", ("missing_rows", "not_rebuilt"), (5,)),
}


def spoil(shop, name):
    """Deploys the shop and plants the fault. Gives the revenue by day from before it."""
    shop.build()
    shop.publish(days_ago=95)
    sound = shop.revenue()
    FAULTS[name].plant(shop)
    shop.publish()
    return sound
