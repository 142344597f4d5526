WITH source AS (
    SELECT * FROM {{ source('raw', 'conversions') }}
)

SELECT
    conversion_id,
    visitor_id,
    campaign_id,
    action,
    order_value,
    CAST(converted_at AS DATE) AS date_day,
    _deleted AS is_withdrawn,
    _synced_at
FROM source
