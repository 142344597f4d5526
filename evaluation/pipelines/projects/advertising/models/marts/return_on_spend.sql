SELECT
    date_day,
    spend,
    {{ safe_divide('attributed_value', 'spend') }} AS roas,
    {{ safe_divide('spend', 'clicks') }} AS cost_per_click,
    AVG(spend) OVER (ORDER BY date_day ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS spend_7d_average
FROM (
    SELECT date_day, SUM(spend) AS spend, SUM(clicks) AS clicks, SUM(attributed_value) AS attributed_value
    FROM {{ ref('campaign_performance') }}
    WHERE campaign_id IN (SELECT campaign_id FROM {{ ref('campaign_directory') }} WHERE objective <> 'awareness')
    GROUP BY date_day
) daily
