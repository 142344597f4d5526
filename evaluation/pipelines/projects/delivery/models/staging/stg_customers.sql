select customer_id, phone, membership, registered_at from {{ source('raw', 'customers') }}
