with source as (

    select * from {{ source('shop', 'orders') }}

),

renamed as (

    select
        id as order_id,
        customer_id,
        status,
        channel,
        upper(ship_country) as country,
        ordered_at,
        cast(ordered_at as date) as order_date
    from source
    where channel <> 'test'

)

select * from renamed
