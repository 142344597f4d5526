select suppliers.supplier_key, suppliers.supplier_name, suppliers.balance, geography.region
from {{ ref('supplier_history') }} as suppliers
inner join {{ ref('int_geography') }} as geography on suppliers.nation_key = geography.nation_key
where suppliers.dbt_valid_to is null
