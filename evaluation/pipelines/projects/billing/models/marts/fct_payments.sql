{{ config(materialized='incremental', incremental_strategy='merge', unique_key='payment_id') }}

select
    payment_id,
    invoice_id,
    payment_method,
    payment_status,
    amount,
    fee,
    cast(received_at as date) as payment_date,
    _loaded_at
from {{ ref('stg_payments') }}
{% if is_incremental() %}
where _loaded_at > (select max(_loaded_at) from {{ this }})
{% endif %}
