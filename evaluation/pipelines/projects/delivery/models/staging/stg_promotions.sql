select promo_code, discount from {{ source('raw', 'promotions') }}
