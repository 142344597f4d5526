SELECT
    date_day,
    campaign_id,
    COUNT(*) AS conversions,
    SUM(CASE WHEN action IN ('purchase', 'subscribe') THEN order_value WHEN action = 'lead' THEN 150 END) AS attributed_value
FROM {{ ref('valid_conversions') }}
WHERE campaign_id IS NOT NULL
GROUP BY date_day, campaign_id
