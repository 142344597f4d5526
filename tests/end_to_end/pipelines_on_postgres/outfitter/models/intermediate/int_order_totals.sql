{{ config(materialized='ephemeral') }}

select
    order_id,
    sum(quantity) as units,
    sum(line_total) as order_total
from {{ ref('stg_order_items') }}
group by order_id
