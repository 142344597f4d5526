select s.store_id, s.vertical, s.commission_rate, z.zone_name, z.city
from {{ ref('stg_stores') }} s
join {{ ref('stg_zones') }} z on z.zone_id = s.zone_id
