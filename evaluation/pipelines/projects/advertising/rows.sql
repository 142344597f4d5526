create table world.advertisers as
select
    range::integer as advertiser_id,
    ['retail', 'travel', 'finance', 'games'][1 + range % 4] as industry,
    pick(range, 'fee', [0.08, 0.1, 0.12, 0.15])::decimal(8, 3) as agency_fee_rate
from range(1, 17);

create table world.campaigns as
select
    'cmp-' || (200 + range) as campaign_id,
    (1 + range % 16)::integer as advertiser_id,
    case when range <= 36 then 'search' else 'social' end as network,
    pick(range, 'objective', ['sales', 'sales', 'leads', 'awareness']) as objective,
    (300 + 20 * whole(range, 'budget', 30))::decimal(14, 2) as daily_budget
from range(1, 65);

create table world.contracts as
with signed as (
    select
        advertiser_id,
        (getvariable('opening') - 200)::timestamp as signed_at,
        case when advertiser_id % 3 = 0 then later(signed_at, 24 * (240 + 50 * draw(advertiser_id, 'renews'))) end as renewed_at
    from world.advertisers
)

select
    advertiser_id, 'managed' as service_level, signed_at as updated_at,
    signed_at as sim_happened, signed_at as sim_arrives, nightly(renewed_at) as sim_leaves
from signed
union all
select advertiser_id, 'premium', renewed_at, signed_at, nightly(renewed_at), null from signed where renewed_at is not null;

-- The networks report by day, so a quiet day has as many rows as any other, with smaller figures.
create temp table delivered as
select
    day, campaign_id, network, device,
    day || campaign_id || device as cell,
    (daily_budget * share * demand * exp(0.25 * bell(cell, 'spend'))) as spend,
    (spend / (1.2 + draw(campaign_id, 'click price')) * exp(0.1 * bell(cell, 'clicks')))::bigint as clicks,
    (clicks * (25 + 20 * draw(cell, 'reach')))::bigint as impressions
from calendar, world.campaigns, (values ('mobile', 0.5), ('desktop', 0.35), ('tablet', 0.15)) as devices (device, share)
where draw(day || campaign_id, 'paused') > 0.04;

-- Search restates a day's cost two days later.
create table world.search_stats as
with reports as (
    select *, 0.94 + 0.06 * draw(cell, 'early') as counted, nightly(day) as sim_arrives, nightly(day + 2) as sim_leaves from delivered
    union all
    select *, 1, nightly(day + 2), null from delivered
)

select
    day as stat_date, campaign_id, upper(device) as device, impressions, clicks,
    (spend * counted * 1000000)::bigint as cost_micros,
    sim_arrives::timestamptz as _extracted_at,
    later(day::timestamp, 12) as sim_happened, sim_arrives, sim_leaves
from reports
where network = 'search';

create table world.social_stats as
select
    day as date_start, campaign_id, device as placement, impressions, clicks as link_clicks, spend::double as spend,
    later(day::timestamp, 12) as sim_happened,
    nightly(day) + delayed(cell, 'late report', 0.04) as sim_arrives
from delivered
where network = 'social';

create temp table met as
with everyone as (
    select later(getvariable('opening')::timestamp, -1 - 3000 * draw(range, 'age')) as first_seen_at from range(700)
    union all
    select happened from happenings('visitors', 45, 15)
)

select row_number() over (order by first_seen_at) as visitor_id, first_seen_at from everyone;

create table world.visitors as
select
    visitor_id,
    pick(visitor_id, 'market', ['us', 'us', 'us', 'ca', 'uk', 'de']) as market,
    first_seen_at::timestamptz as first_seen_at,
    first_seen_at as sim_happened,
    nightly(first_seen_at) as sim_arrives
from met;

create table world.blocked_visitors as select visitor_id, 'click farm' as reason from met where visitor_id < 700 and visitor_id % 40 = 0;

-- A fifth of the conversions come from no campaign, and a few from one that has been deleted. Some are withdrawn later.
create table world.conversions as
with converted as (
    select
        'cv_' || left(md5(n || 'conversion'), 16) as conversion_id,
        case when draw(n, 'new') < 0.5 then visitor_id + 1 - whole(n, 'which new', 60) else whole(n, 'who', visitor_id) end as visitor_id,
        case
            when draw(n, 'organic') < 0.02 then 'cmp-199'
            when draw(n, 'organic') > 0.2 then 'cmp-' || (200 + whole(n, 'campaign', 64))
        end as campaign_id,
        pick(n, 'action', ['purchase', 'purchase', 'purchase', 'subscribe', 'lead']) as action,
        pick(n, 'tag', ['pixel', 'pixel', 'server', 'sdk']) as collected_by,
        case when action <> 'lead' then exp(5.8 + 0.45 * bell(n, 'value'))::decimal(16, 2) end as order_value,
        happened::timestamptz as converted_at,
        happened as sim_happened,
        nightly(happened) + delayed(n, 'late conversion', 0.2) as loaded,
        case when draw(n, 'withdrawn') < 0.03 then loaded + to_days(whole(n, 'withdrawn after', 6)) end as withdrawn
    from happenings('conversions', 170, 15)
    asof join met on happened >= first_seen_at
)

select * exclude (loaded, withdrawn), false as _deleted, loaded::timestamptz as _synced_at, loaded as sim_arrives, withdrawn as sim_leaves
from converted
union all
select * exclude (loaded, withdrawn), true, withdrawn::timestamptz, withdrawn, null from converted where withdrawn is not null;
