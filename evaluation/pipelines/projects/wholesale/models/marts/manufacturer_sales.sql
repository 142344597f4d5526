select lines.order_date, parts.manufacturer, sum(lines.net_sales) as net_sales
from {{ ref('fct_order_lines') }} as lines
inner join {{ ref('dim_parts') }} as parts on lines.part_key = parts.part_key
group by 1, 2
