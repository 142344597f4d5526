SELECT date_start AS date_day, campaign_id, placement AS device, impressions, link_clicks AS clicks, spend
FROM {{ source('raw', 'social_stats') }}
WHERE impressions > 0
