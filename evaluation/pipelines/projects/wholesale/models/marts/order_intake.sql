with big_accounts as (
    select customer_key from {{ ref('dim_customers') }} where market_segment in ('AUTOMOBILE', 'MACHINERY')
)

select
    orders.order_date,
    count(*) as orders,
    sum(orders.total_price) as booked,
    sum(case when orders.priority in ('1-URGENT', '2-HIGH') then orders.total_price else 0 end) as rush_booked,
    count(big_accounts.customer_key) as industrial_orders,
    avg(orders.total_price) as average_order
from {{ ref('fct_orders') }} as orders
left join big_accounts on orders.customer_key = big_accounts.customer_key
group by 1
