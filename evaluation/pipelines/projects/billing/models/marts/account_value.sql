with billed as (
    select account_id, count(*) as invoices, sum(amount_usd) as lifetime_usd
    from {{ ref('fct_invoices') }}
    group by account_id
)

select
    accounts.account_id,
    accounts.region,
    coalesce(billed.invoices, 0) as invoices,
    coalesce(billed.lifetime_usd, 0) as lifetime_usd
from {{ ref('dim_accounts') }} as accounts
left join billed on accounts.account_id = billed.account_id
