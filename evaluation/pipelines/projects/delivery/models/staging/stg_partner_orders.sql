with source as (
    select * from {{ source('raw', 'partner_orders') }}
)

select
    'ext_' || cast(partner_order_id as varchar) as order_id,
    partner,
    store_id,
    case state when 'COMPLETED' then 'delivered' when 'REJECTED' then 'cancelled' else 'unknown' end as status,
    cast(total_cents / 100.0 as decimal(14, 2)) as subtotal,
    ordered_at
from source
