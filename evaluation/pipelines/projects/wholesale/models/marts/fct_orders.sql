{{ config(materialized='incremental', incremental_strategy='append') }}

select order_key, customer_key, order_date, priority, total_price
from {{ ref('stg_orders') }}
{% if is_incremental() %}
where order_date > (select max(order_date) from {{ this }})
{% endif %}
