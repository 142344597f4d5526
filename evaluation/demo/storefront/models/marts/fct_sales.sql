with orders as (

    select * from {{ ref('stg_web_orders') }}

),

stores as (

    select * from {{ ref('stg_stores') }}

)

select
    orders.order_id,
    orders.ordered_at,
    stores.region,
    orders.amount
from orders
inner join stores on orders.store_id = stores.store_id
-- An order counts as a sale once the goods have left the store.
where orders.status in ('collected', 'shipped')
