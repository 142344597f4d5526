-- The shop's own systems, with 70 days of trade up to now. A load copies rows from here into `raw`.
select setseed(0.42);
create schema shop;

create table shop.customers as
select
    id,
    'Customer' || id || '@example.com' as email,
    case when random() < 0.15 then 'business' when random() < 0.97 then 'consumer' end as segment,
    localtimestamp - interval '71 days' - random() * interval '600 days' as created_at
from generate_series(1, 6000) as id;

create table shop.products as
select
    id,
    'Product ' || id as name,
    (array['tents', 'boots', 'jackets', 'packs', 'stoves'])[1 + id % 5] as category,
    round((8 + random() * 70)::numeric, 2) as price
from generate_series(1, 120) as id;

-- About 400 orders a day, more at the weekend, and few at night.
create table shop.orders as
with days as (
    select day, (380 + 90 * (extract(isodow from day) > 5)::int + 40 * random())::int as orders
    from generate_series((current_date - 70)::timestamp, current_date::timestamp, '1 day') as day
),
drawn as (
    select
        day + (random() + random()) * interval '12 hours' as ordered_at,
        random() as status,
        random() as channel,
        random() as country
    from days, generate_series(1, orders)
)
select
    row_number() over (order by ordered_at) as id,
    1 + floor(random() * 6000)::int as customer_id,
    case when status < 0.06 then 'cancelled' when status < 0.4 then 'shipped' else 'collected' end as status,
    case
        when channel < 0.01 then 'test' when channel < 0.23 then 'marketplace' when channel < 0.55 then 'app' else 'web'
    end as channel,
    case
        when country < 0.4 then 'us' when country < 0.65 then 'de' when country < 0.85 then 'gb' else 'fr'
    end as ship_country,
    ordered_at,
    date_trunc('hour', ordered_at) + interval '65 minutes' as _loaded_at
from drawn;

create table shop.order_items as
with drawn as (
    select id as order_id, 1 + floor(random() * 120)::int as product_id, 1 + (random() < 0.2)::int as quantity
    from shop.orders, generate_series(1, 1 + id % 3)
)
select row_number() over (order by order_id) as id, order_id, product_id, quantity, price as unit_price
from drawn join shop.products on products.id = product_id;

create table shop.payments as
select
    orders.id + 500000 as id,
    orders.id as order_id,
    case when random() < 0.6 then 'card' when random() < 0.7 then 'paypal' else 'invoice' end as method,
    sum(quantity * unit_price) as amount,
    ordered_at + interval '1 minute' as paid_at,
    _loaded_at
from shop.orders join shop.order_items on order_id = orders.id
where status <> 'cancelled'
group by orders.id, ordered_at, _loaded_at;

create table shop.shipment_events as
select
    id as order_id,
    (array['dhl', 'ups', 'post'])[1 + id % 3] as carrier,
    event,
    ordered_at + after as happened_at
from shop.orders, (values ('label_printed', interval '2 minutes'), ('packed', interval '4 minutes')) as events (event, after)
where status <> 'cancelled';

create schema raw;
create table raw.customers as table shop.customers;
create table raw.products as table shop.products;
create table raw.orders (like shop.orders);
create table raw.order_items (like shop.order_items);
create table raw.payments (like shop.payments);
create table raw.shipment_events (like shop.shipment_events);
