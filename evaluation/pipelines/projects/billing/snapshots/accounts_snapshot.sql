{% snapshot accounts_snapshot %}
{{ config(target_schema='snapshots', unique_key='account_id', strategy='timestamp', updated_at='updated_at') }}

select account_id, plan_code, updated_at from {{ source('raw', 'accounts') }}
{% endsnapshot %}
