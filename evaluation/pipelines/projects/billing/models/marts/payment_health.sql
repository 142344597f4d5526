with payments as (
    select * from {{ ref('fct_payments') }}
),

refunds as (
    select payment_id, sum(amount) as refunded from {{ ref('stg_refunds') }} group by payment_id
)

select
    payments.payment_date,
    count(*) as attempts,
    {{ ratio("sum(case when payments.payment_status = 'succeeded' then 1 else 0 end)", 'count(*)') }} as success_rate,
    sum(case when payments.payment_method in ('ach', 'sepa', 'wire') then payments.amount end) as bank_volume,
    sum(refunds.refunded) as refunded
from payments
left join refunds on payments.payment_id = refunds.payment_id
group by 1
