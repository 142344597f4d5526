select customer_id, membership, {{ day_of('registered_at') }} as registered_on
from {{ ref('stg_customers') }}
