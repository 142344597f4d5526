with totals as (
    select store_id, count(*) as orders, sum(net_revenue) as net_revenue from {{ ref('fct_sales') }} group by store_id
)

select *, rank() over (order by net_revenue desc) as revenue_rank from totals
