select
    order_date,
    count(*) as orders,
    count(*) filter (where is_first_order) as first_orders,
    sum(order_total) as revenue,
    {{ money('avg(order_total)') }} as average_order
from {{ ref('fct_orders') }}
group by order_date
