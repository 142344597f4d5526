with payments as (
    select * from {{ ref('fct_payments') }} where payment_status = 'succeeded'
),

movements as (
    select payment_date as movement_date, 'payment' as movement_type, amount from payments
    union all
    select payment_date, 'fee', -fee from payments
    union all
    select cast(refunded_at as date), 'refund', -amount from {{ ref('stg_refunds') }}
)

select * from movements
