select
    *,
    row_number() over (partition by customer_id order by ordered_at, order_id) as customer_order_number,
    case when order_total >= {{ var('large_order') }} then 'large' else 'regular' end as order_size
from {{ ref('int_orders_joined') }}
