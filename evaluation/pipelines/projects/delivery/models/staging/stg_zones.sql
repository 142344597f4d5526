select zone_id, zone_name, city from {{ source('raw', 'zones') }}
