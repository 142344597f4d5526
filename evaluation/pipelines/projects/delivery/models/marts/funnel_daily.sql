with sessions as (
    select
        {{ day_of('started_at') }} as activity_date,
        count(distinct session_id) as sessions,
        sum(screens) as screens,
        sum(case when traffic_source in ('paid', 'push') then 1 else 0 end) as marketing_sessions
    from {{ ref('fct_sessions') }}
    group by 1
),

orders as (
    select {{ day_of('order_hour') }} as activity_date, sum(orders) as orders from {{ ref('hourly_demand') }} group by 1
)

select sessions.*, orders.orders, orders.orders / sessions.sessions as conversion_rate
from sessions
left join orders using (activity_date)
