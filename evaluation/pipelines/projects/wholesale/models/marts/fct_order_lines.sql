{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='line_key') }}

select * from {{ ref('int_order_lines') }}
{% if is_incremental() %}
where order_date >= (select max(order_date) - 2 from {{ this }})
{% endif %}
