"""What goes wrong after the last good build, which was three days ago. Each loads the days since."""

from tests.end_to_end.pipelines_on_postgres.pipeline import midnight

FAULTY_DAYS = 3


def run_soundly(pipeline):
    """The history up to the last good build, with a recent commit that changes no result."""
    pipeline.create()
    pipeline.edit("daily_revenue", "group by order_date", "group by 1")
    pipeline.commit("Group by position, as the other marts do", days_ago=6)
    pipeline.load(until=midnight(FAULTY_DAYS))
    assert pipeline.build() == []


def doubling_join(pipeline):
    """Each order has two shipment events."""
    pipeline.edit("int_orders_joined", "    customers.segment,\n", "    customers.segment,\n    shipments.carrier,\n")
    join = "left join {{ ref('stg_shipment_events') }} as shipments on orders.order_id = shipments.order_id\n"
    pipeline.edit("int_orders_joined", "= totals.order_id\n", f"= totals.order_id\n{join}")
    commit = pipeline.commit("Add the carrier to orders")
    pipeline.load()
    return commit


def narrowed_filter(pipeline):
    """It drops the marketplace too, through all of history."""
    pipeline.edit("stg_orders", "channel <> 'test'", "channel in ('web', 'app')")
    commit = pipeline.commit("List the real sales channels")
    pipeline.load()
    return commit


def new_status(pipeline):
    renaming = "update shop.orders set status = 'in_transit' where status = 'shipped' and ordered_at >= %s"
    pipeline.sql(renaming, [midnight(FAULTY_DAYS)])
    pipeline.load()


def cents_for_dollars(pipeline):
    pipeline.sql("update shop.payments set amount = amount * 100 where paid_at >= %s", [midnight(FAULTY_DAYS)])
    pipeline.load()


def stopped_source(pipeline):
    pipeline.sql("delete from shop.payments where _loaded_at > %s", [midnight(FAULTY_DAYS)])
    pipeline.load()


def renamed_column(pipeline):
    pipeline.load()
    pipeline.sql("alter table raw.orders rename column ship_country to shipping_country")


def missing_country(pipeline):
    pipeline.load()
    pipeline.sql("delete from raw.orders where ship_country = 'de' and ordered_at >= %s", [midnight(FAULTY_DAYS)])


def harmless_edit(pipeline):
    pipeline.edit("fct_orders", "status in ('collected', 'shipped')", "status = 'collected' or status = 'shipped'")
    pipeline.commit("Spell out the statuses of a sale")
    pipeline.load()
