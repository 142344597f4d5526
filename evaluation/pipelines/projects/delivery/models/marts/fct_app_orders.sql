{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='order_id') }}

with orders as (
    select * from {{ ref('stg_orders') }}
    {% if is_incremental() %}
    where _synced_at > (select max(_synced_at) - interval 3 hour from {{ this }})
    {% endif %}
),

promotions as (
    select * from {{ ref('stg_promotions') }}
),

final as (
    select orders.*, coalesce(promotions.discount, 0) as discount
    from orders
    left join promotions on orders.promo_code = promotions.promo_code
)

select * from final
