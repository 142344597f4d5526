select plan_code, tier, monthly_price from {{ source('raw', 'plans') }}
