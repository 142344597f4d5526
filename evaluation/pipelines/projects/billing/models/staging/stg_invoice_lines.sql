with source as (
    select * from {{ source('raw', 'invoice_lines') }}
),

renamed as (
    select
        line_id,
        invoice_id,
        product_code,
        line_type,
        quantity,
        {{ cents_to_units('unit_amount_cents') }} as unit_amount,
        discount_percent / 100.0 as discount_rate
    from source
    where quantity <> 0
)

select * from renamed
