select
    customer_id,
    email as contact_email,
    country
from {{ ref('dim_customers') }}
