select
    id as order_id,
    store_id,
    status,
    ordered_at,
    amount_cents / 100 as amount
from {{ source('webshop', 'web_orders') }}
