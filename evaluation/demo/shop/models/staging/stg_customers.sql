-- Customers, with their addresses cleaned.
with source as (

    select * from {{ source('raw', 'customers') }}

)

select
    customer_id,
    lower(trim(email)) as email,
    country
from source
