SELECT visitor_id, UPPER(market) AS market, first_seen_at FROM {{ source('raw', 'visitors') }}
