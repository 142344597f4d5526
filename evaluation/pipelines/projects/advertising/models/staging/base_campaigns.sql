SELECT campaign_id, advertiser_id, network, objective, daily_budget FROM {{ source('raw', 'campaigns') }}
