with source as (
    select * from {{ source('raw', 'orders') }}
),

renamed as (
    select
        o_orderkey as order_key,
        o_custkey as customer_key,
        o_totalprice as total_price,
        o_orderdate as order_date,
        o_orderpriority as priority,
        o_clerk as clerk
    from source
)

select * from renamed
