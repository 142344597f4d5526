SELECT DISTINCT visitor_id FROM {{ source('raw', 'blocked_visitors') }}
