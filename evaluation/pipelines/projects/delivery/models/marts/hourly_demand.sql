select
    date_trunc('hour', ordered_at) as order_hour,
    count(*) as orders,
    count(*) filter (where status = 'delivered') as delivered_orders,
    sum(subtotal) as basket_value
from {{ ref('fct_app_orders') }}
group by 1
