select
    date_trunc('week', orders.ordered_at) as week,
    products.category,
    sum(items.line_total) as sales
from {{ ref('stg_order_items') }} as items
inner join {{ ref('fct_orders') }} as orders using (order_id)
inner join {{ ref('stg_products') }} as products using (product_id)
group by 1, 2
