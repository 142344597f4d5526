with versions as (
    select *, row_number() over (partition by account_id order by dbt_valid_from) as version_number
    from {{ ref('accounts_snapshot') }}
)

-- The first version that the snapshot saw stands for all earlier time.
select
    account_id,
    plan_code,
    case when version_number = 1 then timestamp '1900-01-01' else dbt_valid_from end as valid_from,
    coalesce(dbt_valid_to, timestamp '9999-01-01') as valid_to
from versions
