create table world.zones as
select range::integer as zone_id, 'Zone ' || range as zone_name, ['Austin', 'Denver', 'Portland', 'Raleigh'][1 + range % 4] as city
from range(1, 13);

create table world.stores as
select
    'st-' || (1000 + range) as store_id,
    (1 + range % 12)::integer as zone_id,
    pick(range, 'vertical', ['restaurant', 'restaurant', 'restaurant', 'grocery', 'pharmacy']) as vertical,
    pick(range, 'commission', [0.15, 0.2, 0.25, 0.3])::decimal(8, 3) as commission_rate
from range(1, 61);

create table world.pay_bands as
select band_id, from_km::decimal(8, 2) as from_km, to_km::decimal(8, 2) as to_km, base_pay::decimal(10, 2) as base_pay
from (values (1, 0, 2, 3.5), (2, 2, 3, 4.5), (3, 3, 5, 6), (4, 5, 60, 8.5)) as bands (band_id, from_km, to_km, base_pay);

create table world.promotions as
select promo_code, discount::decimal(10, 2) as discount
from (values ('welcome5', 5), ('lunch3', 3), ('comeback8', 8), ('friend4', 4)) as promotions (promo_code, discount);

create table world.couriers as
with hired as (
    select
        range::integer as courier_id,
        later(getvariable('opening')::timestamp, -30 - 6000 * draw(range, 'hired')) as hired_at,
        case when draw(range, 'promoted') < 0.4 then later(hired_at, 2000 + 7000 * draw(range, 'promotion')) end as promoted_at
    from range(1, 121)
)

select
    courier_id, 'standard' as level, hired_at, hired_at as updated_at,
    hired_at as sim_happened, nightly(hired_at) as sim_arrives, nightly(promoted_at) as sim_leaves
from hired
union all
select courier_id, 'gold', hired_at, promoted_at, hired_at, nightly(promoted_at), null from hired where promoted_at is not null;

create temp table registered as
with everyone as (
    select later(getvariable('opening')::timestamp, -1 - 9000 * draw(range, 'age')) as registered_at from range(900)
    union all
    select happened from happenings('registrations', 22, 17)
)

select row_number() over (order by registered_at) as place, registered_at from everyone;

create table world.customers as
select
    'cus_' || left(md5(place::varchar), 10) as customer_id,
    '+1555' || (1000000 + place) as phone,
    pick(place, 'membership', ['free', 'free', 'plus']) as membership,
    registered_at,
    registered_at as sim_happened,
    hourly(registered_at) as sim_arrives
from registered;

-- A few orders are a guest's, and a few are for stores that have closed and been deleted.
create temp table placed as
select
    n,
    'ord_' || left(md5(n || 'order'), 12) as order_id,
    case when draw(n, 'guest') > 0.03 then 'cus_' || left(md5((
        case when draw(n, 'new') < 0.3 then place + 1 - whole(n, 'which new', 40) else whole(n, 'who', place) end
    )::varchar), 10) end as customer_id,
    'st-' || (1000 + case when draw(n, 'closed') < 0.015 then 77 else whole(n, 'store', 60) end) as store_id,
    pick(n, 'channel', ['ios', 'ios', 'android', 'android', 'web']) as channel,
    exp(3.3 + 0.4 * bell(n, 'basket'))::decimal(14, 2) as subtotal,
    pick(n, 'fee', [1.99, 2.99, 3.99, 4.99])::decimal(14, 2) as delivery_fee,
    case when draw(n, 'promo') < 0.3 then pick(n, 'code', ['welcome5', 'lunch3', 'comeback8', 'friend4']) end as promo_code,
    happened as placed_at,
    case when draw(n, 'cancelled') < 0.06 then 'cancelled' else 'delivered' end as outcome,
    later(happened, 0.35 + 0.6 * draw(n, 'takes')) as closed_at
from happenings('orders', 140, 17.5)
asof join registered on happened >= registered_at;

create table world.orders as
select
    order_id, customer_id, store_id, channel, 'placed' as status, subtotal, delivery_fee, promo_code, placed_at,
    null::timestamp as delivered_at, hourly(placed_at) as _synced_at,
    placed_at as sim_happened, hourly(placed_at) as sim_arrives, hourly(closed_at) as sim_leaves
from placed
where hourly(closed_at) > hourly(placed_at)
union all
select
    order_id, customer_id, store_id, channel, outcome, subtotal, delivery_fee, promo_code, placed_at,
    case when outcome = 'delivered' then closed_at end, hourly(closed_at),
    placed_at, hourly(closed_at), null
from placed;

-- Marketplaces send a file each night, with no load time.
create table world.partner_orders as
select
    700000 + n as partner_order_id,
    pick(n, 'partner', ['foodhub', 'foodhub', 'quickcart', 'mealmap']) as partner,
    'st-' || (1000 + whole(n, 'partner store', 60)) as store_id,
    case when draw(n, 'rejected') < 0.05 then 'REJECTED' else 'COMPLETED' end as state,
    (100 * exp(3.4 + 0.35 * bell(n, 'total')))::bigint as total_cents,
    happened as ordered_at,
    happened as sim_happened,
    nightly(happened) as sim_arrives
from happenings('partner orders', 75, 17);

-- Couriers' phones upload late when they are offline, and sometimes twice.
create table world.trips as
with trips as (
    select
        n as trip_id,
        order_id,
        whole(n, 'courier', 120) as courier_id,
        pick(n, 'vehicle', ['bike', 'bike', 'scooter', 'car', 'car']) as vehicle,
        exp(1.1 + 0.5 * bell(n, 'distance'))::decimal(12, 2) as distance_km,
        pick(n, 'tip', [0, 2, 3, 4, 6])::decimal(12, 2) as tip,
        later(placed_at, 0.2) as started_at,
        closed_at as ended_at,
        later(hourly(closed_at), case when draw(n, 'offline') < 0.12 then whole(n, 'hours offline', 30) else 0 end) as _synced_at
    from placed
    where outcome = 'delivered'
)

select *, started_at as sim_happened, _synced_at as sim_arrives from trips
union all
select *, started_at, _synced_at from trips where draw(trip_id, 'twice') < 0.006;

create table world.app_sessions as
select
    md5(n || 'session') as session_id,
    pick(n, 'platform', ['ios', 'ios', 'android', 'android', 'web']) as platform,
    pick(n, 'traffic', ['organic', 'organic', 'organic', 'paid', 'paid', 'push', 'bot']) as traffic_source,
    whole(n, 'screens', 12)::bigint as screens,
    happened as started_at,
    hourly(happened) as _synced_at,
    happened as sim_happened,
    _synced_at as sim_arrives
from happenings('sessions', 190, 17);
