select order_date as entry_date, 'sales' as account, net_sales as amount
from {{ ref('fct_order_lines') }}
union all
select lines.order_date, 'cost_of_goods', -lines.quantity * costs.supply_cost
from {{ ref('fct_order_lines') }} as lines
inner join {{ ref('stg_part_suppliers') }} as costs
    on lines.part_key = costs.part_key and lines.supplier_key = costs.supplier_key
