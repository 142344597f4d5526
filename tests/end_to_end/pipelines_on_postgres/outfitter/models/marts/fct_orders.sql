select
    order_id,
    customer_id,
    status,
    channel,
    country,
    segment,
    ordered_at,
    order_date,
    order_size,
    customer_order_number = 1 as is_first_order,
    units,
    order_total
from {{ ref('int_orders_ranked') }}
where status in ('collected', 'shipped')
