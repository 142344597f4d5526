SELECT
    s.date_day,
    SUM(s.spend * d.agency_fee_rate * CASE k.service_level WHEN 'premium' THEN 1.25 ELSE 1 END) AS fees
FROM {{ ref('campaign_day_spend') }} s
JOIN {{ ref('campaign_directory') }} d ON d.campaign_id = s.campaign_id
LEFT JOIN {{ ref('contract_periods') }} k ON k.advertiser_id = d.advertiser_id AND s.date_day BETWEEN k.first_day AND k.last_day
GROUP BY s.date_day
