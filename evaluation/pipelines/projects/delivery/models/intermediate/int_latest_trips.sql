{{ config(materialized='ephemeral') }}

select *
from {{ ref('stg_trips') }}
qualify row_number() over (partition by trip_id order by _synced_at desc) = 1
