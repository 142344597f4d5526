select product_code, family as product_family, unit_cost from {{ source('raw', 'products') }}
