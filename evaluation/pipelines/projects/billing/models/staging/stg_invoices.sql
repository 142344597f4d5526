with source as (
    select * from {{ source('raw', 'invoices') }}
),

renamed as (
    select
        invoice_id,
        account_id,
        status as invoice_status,
        billing_reason,
        currency,
        issued_at,
        cast(issued_at as date) as invoice_date,
        paid_at,
        _loaded_at
    from source
)

select * from renamed
