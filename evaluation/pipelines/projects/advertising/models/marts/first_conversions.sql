SELECT visitor_id, conversion_id, campaign_id, date_day
FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY visitor_id ORDER BY date_day, conversion_id) AS position
    FROM {{ ref('valid_conversions') }}
) numbered
WHERE position = 1
