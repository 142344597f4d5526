select
    o.order_id,
    {{ day_of('o.ordered_at') }} as order_date,
    o.channel,
    o.store_id,
    s.city,
    o.subtotal + o.delivery_fee - o.discount as gross_bookings,
    o.subtotal * s.commission_rate + o.delivery_fee as net_revenue
from {{ ref('int_all_orders') }} o
join {{ ref('dim_stores') }} s on s.store_id = o.store_id
where o.status in ('placed', 'delivered')
