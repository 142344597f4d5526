select
    lines.order_date,
    customers.region,
    sum(lines.net_sales) as net_sales,
    sum(lines.quantity) as units
from {{ ref('fct_order_lines') }} as lines
inner join {{ ref('dim_customers') }} as customers on lines.customer_key = customers.customer_key
group by 1, 2
