SELECT date_day, campaign_id, SUM(spend) AS spend, SUM(clicks) AS clicks
FROM {{ ref('ad_spend') }}
GROUP BY date_day, campaign_id
