SELECT c.*
FROM {{ ref('conversion_log') }} c
WHERE NOT c.is_withdrawn
    AND NOT EXISTS (SELECT 1 FROM {{ ref('base_blocked_visitors') }} b WHERE b.visitor_id = c.visitor_id)
