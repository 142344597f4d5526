with source as (

    select * from {{ source('shop', 'payments') }}

),

renamed as (

    select
        id as payment_id,
        order_id,
        method as payment_method,
        {{ money('amount') }} as amount,
        paid_at,
        _loaded_at
    from source

)

select * from renamed
