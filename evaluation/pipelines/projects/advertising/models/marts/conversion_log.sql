{{ config(materialized='incremental', incremental_strategy='merge', unique_key='conversion_id') }}

SELECT * FROM {{ ref('base_conversions') }}
WHERE conversion_id IS NOT NULL
{% if is_incremental() %}
    AND _synced_at > (SELECT COALESCE(MAX(_synced_at), '1900-01-01') FROM {{ this }})
{% endif %}
