select accounts.region, count(*) as accounts, sum(plans.monthly_price) as mrr_usd
from {{ ref('dim_accounts') }} as accounts
inner join {{ ref('stg_plans') }} as plans on accounts.plan_code = plans.plan_code
group by 1
