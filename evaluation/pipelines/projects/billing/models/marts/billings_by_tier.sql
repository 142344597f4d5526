select
    invoices.invoice_date,
    plans.tier,
    sum(invoices.amount_usd) as billed_usd,
    sum(case when invoices.billing_reason in ('signup', 'upgrade') then invoices.amount_usd else 0 end) as new_business_usd
from {{ ref('fct_invoices') }} as invoices
inner join {{ ref('int_plan_periods') }} as periods
    on invoices.account_id = periods.account_id
    and invoices.issued_at >= periods.valid_from
    and invoices.issued_at < periods.valid_to
inner join {{ ref('stg_plans') }} as plans on periods.plan_code = plans.plan_code
group by 1, 2
