SELECT advertiser_id, industry, agency_fee_rate FROM {{ source('raw', 'advertisers') }}
