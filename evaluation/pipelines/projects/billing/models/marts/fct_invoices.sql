with invoices as (
    select * from {{ ref('stg_invoices') }}
    where invoice_status in ('open', 'paid')
),

totals as (
    select * from {{ ref('int_invoice_totals') }}
),

rates as (
    select * from {{ ref('stg_fx_rates') }}
),

final as (
    select
        invoices.invoice_id,
        invoices.account_id,
        invoices.invoice_status,
        invoices.billing_reason,
        invoices.issued_at,
        invoices.invoice_date,
        round(totals.net_amount * rates.usd_rate, 2) as amount_usd,
        round(totals.recurring_amount * rates.usd_rate, 2) as recurring_usd,
        totals.cost_usd
    from invoices
    left join totals on invoices.invoice_id = totals.invoice_id
    left join rates on invoices.currency = rates.currency and invoices.invoice_date = rates.rate_date
)

select * from final
