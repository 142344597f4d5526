SELECT d.advertiser_id, SUM(p.spend) AS spend, SUM(p.attributed_value) AS attributed_value
FROM {{ ref('campaign_performance') }} p
JOIN {{ ref('campaign_directory') }} d USING (campaign_id)
GROUP BY d.advertiser_id
