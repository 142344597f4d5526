with own as (
    select order_id, store_id, channel, status, subtotal, delivery_fee, discount, ordered_at
    from {{ ref('fct_app_orders') }}
),

partners as (
    select order_id, store_id, partner as channel, status, subtotal, 0 as delivery_fee, 0 as discount, ordered_at
    from {{ ref('stg_partner_orders') }}
)

select * from own
union all
select * from partners
