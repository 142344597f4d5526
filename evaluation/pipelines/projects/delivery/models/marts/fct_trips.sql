with trips as (
    select * from {{ ref('int_latest_trips') }}
),

priced as (
    select
        trips.trip_id,
        trips.order_id,
        trips.vehicle,
        trips.distance_km,
        trips.tip,
        {{ day_of('trips.started_at') }} as trip_date,
        {{ minutes_between('trips.started_at', 'trips.ended_at') }} as trip_minutes,
        bands.base_pay
            * case when levels.level = 'gold' then 1.2 else 1.0 end
            + case when trips.vehicle = 'car' then 2.5 when trips.vehicle = 'scooter' then 1.0 else 0 end as courier_pay
    from trips
    inner join {{ ref('stg_pay_bands') }} as bands
        on trips.distance_km >= bands.from_km and trips.distance_km < bands.to_km
    inner join {{ ref('int_courier_levels') }} as levels
        on trips.courier_id = levels.courier_id
        and trips.started_at >= levels.valid_from
        and (trips.started_at < levels.valid_to or levels.valid_to is null)
)

select * from priced
