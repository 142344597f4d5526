SELECT
    advertiser_id,
    service_level,
    CAST(dbt_valid_from AS DATE) AS first_day,
    COALESCE(CAST(dbt_valid_to AS DATE) - 1, DATE '2999-12-31') AS last_day
FROM {{ ref('snap_contracts') }}
