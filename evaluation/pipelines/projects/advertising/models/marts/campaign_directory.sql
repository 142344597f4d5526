SELECT c.campaign_id, c.objective, c.daily_budget, a.advertiser_id, a.industry, a.agency_fee_rate
FROM {{ ref('base_campaigns') }} c
JOIN {{ ref('base_advertisers') }} a USING (advertiser_id)
