SELECT p.date_day, d.industry, SUM(p.spend) AS spend, SUM(p.conversions) AS conversions, SUM(p.attributed_value) AS attributed_value
FROM {{ ref('campaign_performance') }} p
JOIN {{ ref('campaign_directory') }} d ON d.campaign_id = p.campaign_id
GROUP BY 1, 2
