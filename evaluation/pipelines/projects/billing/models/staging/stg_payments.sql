with source as (
    select * from {{ source('raw', 'payments') }}
),

numbered as (
    select *, row_number() over (partition by payment_id order by _loaded_at desc) as copy_number
    from source
)

select
    payment_id,
    invoice_id,
    method as payment_method,
    status as payment_status,
    {{ cents_to_units('amount_cents') }} as amount,
    {{ cents_to_units('fee_cents') }} as fee,
    received_at,
    _loaded_at
from numbered
where copy_number = 1
