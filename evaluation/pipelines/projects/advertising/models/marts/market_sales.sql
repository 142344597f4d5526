SELECT
    c.date_day,
    v.market,
    COUNT(*) AS purchases,
    SUM(c.order_value) AS sales,
    SUM(CASE WHEN d.objective = 'sales' THEN c.order_value ELSE 0 END) AS sales_campaign_value
FROM {{ ref('valid_conversions') }} c
JOIN {{ ref('base_visitors') }} v ON v.visitor_id = c.visitor_id
LEFT JOIN {{ ref('campaign_directory') }} d ON d.campaign_id = c.campaign_id
WHERE c.action = 'purchase'
GROUP BY 1, 2
