select
    {{ day_of('o.ordered_at') }} as order_date,
    c.membership,
    count(distinct o.customer_id) as buyers,
    sum(o.subtotal) as basket_value
from {{ ref('fct_app_orders') }} o
join {{ ref('dim_customers') }} c on c.customer_id = o.customer_id
where o.status <> 'cancelled'
group by 1, 2
