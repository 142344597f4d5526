{% snapshot supplier_history %}
{{ config(target_schema='snapshots', unique_key='supplier_key', strategy='timestamp', updated_at='updated_at') }}

select * from {{ ref('stg_suppliers') }}
{% endsnapshot %}
