select
    invoice_id,
    count(*) as line_count,
    sum(net_amount) as net_amount,
    sum(case when line_type in ('recurring', 'metered') then net_amount else 0 end) as recurring_amount,
    sum(cost_usd) as cost_usd
from {{ ref('int_priced_lines') }}
group by invoice_id
