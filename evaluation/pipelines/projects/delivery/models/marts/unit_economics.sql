with per_order as (
    select sales.order_date, sales.gross_bookings, sales.net_revenue, coalesce(trips.courier_pay, 0) as courier_pay
    from {{ ref('fct_sales') }} as sales
    left join {{ ref('fct_trips') }} as trips on sales.order_id = trips.order_id
),

daily as (
    select
        order_date,
        sum(net_revenue) as net_revenue,
        sum(courier_pay) as delivery_cost,
        avg(gross_bookings) as average_order_value
    from per_order
    group by order_date
)

select *, net_revenue - lag(net_revenue, 7) over (order by order_date) as change_on_week from daily
