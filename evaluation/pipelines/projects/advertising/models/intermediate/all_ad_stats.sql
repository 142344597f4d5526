{{ config(materialized='ephemeral') }}

SELECT 'search' AS network, * FROM {{ ref('base_search_stats') }}
UNION ALL
SELECT 'social' AS network, * FROM {{ ref('base_social_stats') }}
