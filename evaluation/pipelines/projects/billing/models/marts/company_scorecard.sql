with billings as (
    select invoice_date, sum(billed_usd) as billed_usd, sum(invoices) as invoices
    from {{ ref('daily_billings') }}
    group by 1
),

usage as (
    select usage_date, sum(rated_usd) as rated_usd from {{ ref('daily_usage') }} group by 1
),

final as (
    select
        billings.invoice_date as report_date,
        billings.billed_usd,
        {{ ratio('billings.billed_usd', 'billings.invoices') }} as average_invoice_usd,
        sum(billings.billed_usd) over (order by billings.invoice_date rows between 6 preceding and current row) as billed_7d_usd,
        coalesce(cash.net_cash, 0) as net_cash,
        coalesce(usage.rated_usd, 0) as usage_usd
    from billings
    left join {{ ref('daily_cash') }} as cash on billings.invoice_date = cash.movement_date
    left join usage on billings.invoice_date = usage.usage_date
)

select * from final
