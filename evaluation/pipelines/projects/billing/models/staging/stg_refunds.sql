select refund_id, payment_id, reason, {{ cents_to_units('amount_cents') }} as amount, refunded_at
from {{ source('raw', 'refunds') }}
