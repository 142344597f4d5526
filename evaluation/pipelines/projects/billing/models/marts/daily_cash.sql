select
    movement_date,
    sum(amount) as net_cash,
    sum(case when movement_type = 'payment' then amount else 0 end) as collected
from {{ ref('int_cash_movements') }}
group by movement_date
