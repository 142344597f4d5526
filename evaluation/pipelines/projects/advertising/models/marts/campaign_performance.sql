SELECT
    COALESCE(s.date_day, r.date_day) AS date_day,
    COALESCE(s.campaign_id, r.campaign_id) AS campaign_id,
    COALESCE(s.spend, 0) AS spend,
    COALESCE(s.clicks, 0) AS clicks,
    COALESCE(r.conversions, 0) AS conversions,
    COALESCE(r.attributed_value, 0) AS attributed_value
FROM {{ ref('campaign_day_spend') }} s
FULL OUTER JOIN {{ ref('campaign_day_results') }} r ON r.date_day = s.date_day AND r.campaign_id = s.campaign_id
