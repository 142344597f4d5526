select event_id, account_id, meter, units, occurred_at, _loaded_at
from {{ source('raw', 'usage_events') }}
where meter <> 'heartbeat'
