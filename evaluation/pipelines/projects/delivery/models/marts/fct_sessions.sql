{{ config(materialized='incremental', incremental_strategy='append') }}

select * from {{ ref('stg_app_sessions') }}
{% if is_incremental() %}
where started_at > (select max(started_at) from {{ this }})
{% endif %}
