with source as (
    select * from {{ source('raw', 'accounts') }}
),

renamed as (
    select account_id, billing_email, country_code, plan_code, is_test, created_at, updated_at
    from source
)

select * from renamed
