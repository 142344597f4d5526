select
    cast(paid_at as date) as payment_date,
    payment_method,
    count(*) as payments,
    sum(amount) as collected
from {{ ref('fct_payments') }}
group by 1, 2
