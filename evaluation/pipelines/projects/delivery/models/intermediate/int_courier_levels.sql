select
    courier_id,
    level,
    case when lag(dbt_valid_from) over (partition by courier_id order by dbt_valid_from) is null then hired_at else dbt_valid_from end as valid_from,
    dbt_valid_to as valid_to
from {{ ref('couriers_snapshot') }}
