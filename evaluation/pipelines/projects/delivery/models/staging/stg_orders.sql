with source as (
    select * from {{ source('raw', 'orders') }}
),

renamed as (
    select
        order_id,
        customer_id,
        store_id,
        channel,
        status,
        subtotal,
        delivery_fee,
        promo_code,
        placed_at as ordered_at,
        delivered_at,
        _synced_at
    from source
)

select * from renamed
