with daily as (
    select
        entry_date,
        sum(amount) as gross_profit,
        sum(case when account = 'sales' then amount end) as sales
    from {{ ref('int_ledger_entries') }}
    group by entry_date
)

select
    *,
    gross_profit / nullif(sales, 0) as margin_rate,
    sum(gross_profit) over (partition by date_trunc('month', entry_date) order by entry_date) as profit_month_to_date
from daily
