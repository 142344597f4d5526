with booked as (

    select * from {{ ref('stg_booked_orders') }}

)

select
    booked_in,
    region,
    count(order_id) as orders,
    sum(amount) as revenue
from booked
group by booked_in, region
