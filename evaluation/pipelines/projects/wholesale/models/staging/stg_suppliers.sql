select s_suppkey as supplier_key, s_name as supplier_name, s_nationkey as nation_key, s_acctbal as balance, s_updated_at as updated_at
from {{ source('raw', 'supplier') }}
