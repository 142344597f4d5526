select
    invoices.invoice_date,
    accounts.region,
    count(*) as invoices,
    sum(invoices.amount_usd) as billed_usd,
    sum(invoices.recurring_usd) as recurring_usd,
    sum(invoices.amount_usd - invoices.cost_usd) as margin_usd
from {{ ref('fct_invoices') }} as invoices
inner join {{ ref('dim_accounts') }} as accounts on invoices.account_id = accounts.account_id
group by 1, 2
