select part_key, manufacturer, brand, part_type like 'PROMO%' as is_promotional
from {{ ref('stg_parts') }}
where retail_price > 0
