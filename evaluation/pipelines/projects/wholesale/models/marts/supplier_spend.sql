select suppliers.region, count(*) as lines, sum(lines.net_sales) as net_sales
from {{ ref('fct_order_lines') }} as lines
inner join {{ ref('dim_suppliers') }} as suppliers on lines.supplier_key = suppliers.supplier_key
group by 1
