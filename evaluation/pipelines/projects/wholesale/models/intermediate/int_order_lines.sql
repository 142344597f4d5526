with lines as (
    select * from {{ ref('stg_line_items') }}
),

orders as (
    select * from {{ ref('stg_orders') }}
)

select
    lines.line_key,
    lines.order_key,
    lines.part_key,
    lines.supplier_key,
    orders.customer_key,
    orders.order_date,
    lines.quantity,
    {{ discounted('lines.extended_price', 'lines.discount') }} as net_sales,
    case
        when lines.ship_mode in ('AIR', 'REG AIR') then 'air'
        when lines.ship_mode in ('TRUCK', 'RAIL', 'MAIL') then 'land'
        else 'other'
    end as freight
from lines
inner join orders on lines.order_key = orders.order_key
