select
    cast(ordered_at as date) as order_date,
    count(order_id) as orders,
    sum(amount) as revenue
from {{ ref('fct_sales') }}
group by 1
