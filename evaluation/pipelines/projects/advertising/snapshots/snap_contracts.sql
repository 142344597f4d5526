{% snapshot snap_contracts %}
{{ config(target_schema='snapshots', unique_key='advertiser_id', strategy='timestamp', updated_at='updated_at') }}

SELECT advertiser_id, service_level, updated_at FROM {{ source('raw', 'contracts') }}
{% endsnapshot %}
