with accounts as (
    select * from {{ ref('stg_accounts') }}
),

countries as (
    select * from {{ ref('stg_countries') }}
),

final as (
    select
        accounts.account_id,
        accounts.plan_code,
        accounts.country_code,
        countries.region,
        cast(accounts.created_at as date) as signup_date
    from accounts
    inner join countries on accounts.country_code = countries.country_code
    where not accounts.is_test
)

select * from final
