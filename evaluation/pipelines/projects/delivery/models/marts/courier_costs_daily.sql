select
    trip_date,
    count(*) as trips,
    sum(courier_pay + tip) as payout,
    sum(distance_km) as distance_km,
    sum(courier_pay) / count(*) as pay_per_trip
from {{ ref('fct_trips') }}
group by trip_date
