{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='date_day') }}

SELECT {{ surrogate_key(['date_day', 'campaign_id', 'device']) }} AS stat_key, *
FROM {{ ref('all_ad_stats') }}
{% if is_incremental() %}
WHERE date_day >= (SELECT MAX(date_day) - INTERVAL 2 DAY FROM {{ this }})
{% endif %}
