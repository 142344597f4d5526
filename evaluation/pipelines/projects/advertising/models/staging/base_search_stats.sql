SELECT
    stat_date AS date_day,
    campaign_id,
    LOWER(device) AS device,
    impressions,
    clicks,
    cost_micros / 1000000.0 AS spend
FROM {{ source('raw', 'search_stats') }}
