select trip_id, order_id, courier_id, vehicle, distance_km, tip, started_at, ended_at, _synced_at
from {{ source('raw', 'trips') }}
