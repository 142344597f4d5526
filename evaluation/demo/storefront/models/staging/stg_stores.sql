select
    id as store_id,
    name as store,
    region
from {{ source('webshop', 'stores') }}
