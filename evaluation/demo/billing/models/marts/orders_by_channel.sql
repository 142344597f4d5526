with booked as (

    select * from {{ ref('stg_booked_orders') }}

)

select
    booked_in,
    channel,
    count(order_id) as orders
from booked
group by booked_in, channel
