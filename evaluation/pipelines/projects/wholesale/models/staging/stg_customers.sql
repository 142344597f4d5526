select c_custkey as customer_key, c_name as customer_name, c_nationkey as nation_key, c_mktsegment as market_segment
from {{ source('raw', 'customer') }}
