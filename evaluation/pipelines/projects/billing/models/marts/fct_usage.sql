{{ config(materialized='incremental', incremental_strategy='append') }}

with events as (
    select * from {{ ref('stg_usage_events') }}
    {% if is_incremental() %}
    where _loaded_at > (select max(_loaded_at) from {{ this }})
    {% endif %}
)

select
    event_id,
    account_id,
    meter,
    units,
    units * case meter when 'api_calls' then 0.02 when 'storage_gb' then 0.05 when 'compute_minutes' then 0.04 else 0 end as rated_usd,
    cast(occurred_at as date) as usage_date,
    _loaded_at
from events
