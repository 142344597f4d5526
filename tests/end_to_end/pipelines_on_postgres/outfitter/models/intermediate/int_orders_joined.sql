select
    orders.order_id,
    orders.customer_id,
    orders.status,
    orders.channel,
    orders.country,
    orders.ordered_at,
    orders.order_date,
    customers.segment,
    coalesce(totals.units, 0) as units,
    coalesce(totals.order_total, 0) as order_total
from {{ ref('stg_orders') }} as orders
left join {{ ref('stg_customers') }} as customers on orders.customer_id = customers.customer_id
left join {{ ref('int_order_totals') }} as totals on orders.order_id = totals.order_id
