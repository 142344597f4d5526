{{ config(materialized='incremental', unique_key='payment_id') }}

select
    payment_id,
    order_id,
    payment_method,
    amount,
    paid_at,
    _loaded_at
from {{ ref('stg_payments') }}
{% if is_incremental() %}
where _loaded_at > (select max(_loaded_at) from {{ this }})
{% endif %}
