select p_partkey as part_key, p_mfgr as manufacturer, p_brand as brand, p_type as part_type, p_retailprice as retail_price
from {{ source('raw', 'part') }}
