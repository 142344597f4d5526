with source as (

    select * from {{ source('shop', 'shipment_events') }}

),

renamed as (

    select
        order_id,
        carrier,
        event,
        happened_at
    from source

)

select * from renamed
