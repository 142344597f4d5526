select
    usage.usage_date,
    usage.meter,
    sum(usage.units) as units,
    sum(usage.rated_usd) as rated_usd
from {{ ref('fct_usage') }} as usage
inner join {{ ref('dim_accounts') }} as accounts using (account_id)
group by 1, 2
