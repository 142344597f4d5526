select
    order_date,
    {{ sum_by('freight', ['air', 'land'], 'net_sales') }}
from {{ ref('fct_order_lines') }}
group by order_date
