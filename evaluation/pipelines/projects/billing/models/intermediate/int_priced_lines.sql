{{ config(materialized='ephemeral') }}

select
    lines.line_id,
    lines.invoice_id,
    lines.line_type,
    lines.quantity,
    products.product_family,
    lines.quantity * lines.unit_amount * (1 - lines.discount_rate) as net_amount,
    lines.quantity * products.unit_cost as cost_usd
from {{ ref('stg_invoice_lines') }} as lines
inner join {{ ref('stg_products') }} as products on lines.product_code = products.product_code
