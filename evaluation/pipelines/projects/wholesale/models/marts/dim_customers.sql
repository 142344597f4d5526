select customers.customer_key, customers.market_segment, geography.nation, geography.region
from {{ ref('stg_customers') }} as customers
inner join {{ ref('int_geography') }} as geography on customers.nation_key = geography.nation_key
