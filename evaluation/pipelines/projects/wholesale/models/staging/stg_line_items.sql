with source as (
    select * from {{ source('raw', 'lineitem') }}
),

renamed as (
    select
        l_orderkey * 10 + l_linenumber as line_key,
        l_orderkey as order_key,
        l_partkey as part_key,
        l_suppkey as supplier_key,
        l_quantity as quantity,
        l_extendedprice as extended_price,
        l_discount as discount,
        l_tax as tax_rate,
        l_shipmode as ship_mode,
        l_shipdate as ship_date
    from source
)

select * from renamed
