{% snapshot couriers_snapshot %}
{{ config(target_schema='snapshots', unique_key='courier_id', strategy='timestamp', updated_at='updated_at') }}

select * from {{ source('raw', 'couriers') }}
{% endsnapshot %}
