select order_date, city, count(*) as orders, sum(gross_bookings) as gross_bookings, sum(net_revenue) as net_revenue
from {{ ref('fct_sales') }}
group by order_date, city
