SELECT
    date_day,
    network,
    SUM(impressions) AS impressions,
    SUM(clicks) AS clicks,
    SUM(CASE WHEN device IN ('mobile', 'tablet') THEN spend ELSE 0 END) AS handheld_spend
FROM {{ ref('ad_spend') }}
GROUP BY date_day, network
