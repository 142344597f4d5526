with booked as (

    select * from {{ source('ledger', 'booked_orders') }}

),

cleaned as (

    select
        order_id,
        booked_in,
        upper(region) as region,
        channel,
        amount
    from booked
    where channel <> 'test'

)

select * from cleaned
