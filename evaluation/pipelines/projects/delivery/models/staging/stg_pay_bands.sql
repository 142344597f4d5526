select from_km, to_km, base_pay from {{ source('raw', 'pay_bands') }}
