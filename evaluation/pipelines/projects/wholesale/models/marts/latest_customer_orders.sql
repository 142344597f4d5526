with numbered as (
    select *, row_number() over (partition by customer_key order by order_date desc, order_key desc) as recency
    from {{ ref('fct_orders') }}
)

select customer_key, order_key, order_date, total_price from numbered where recency = 1
