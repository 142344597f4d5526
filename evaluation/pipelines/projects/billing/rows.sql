create table world.countries as
select *
from (values
    ('US', 'United States', 'Americas', 'USD'), ('CA', 'Canada', 'Americas', 'CAD'), ('MX', 'Mexico', 'Americas', 'USD'),
    ('GB', 'United Kingdom', 'EMEA', 'GBP'), ('DE', 'Germany', 'EMEA', 'EUR'), ('FR', 'France', 'EMEA', 'EUR'),
    ('NL', 'Netherlands', 'EMEA', 'EUR'), ('AU', 'Australia', 'APAC', 'USD'), ('SG', 'Singapore', 'APAC', 'USD')
) as countries (country_code, country_name, region, currency);

create table world.plans as
select plan_code, tier, monthly_price::decimal(12, 2) as monthly_price
from (values
    ('starter', 'self_serve', 29), ('team', 'self_serve', 79), ('business', 'sales_led', 149), ('scale', 'sales_led', 299)
) as plans (plan_code, tier, monthly_price);

create table world.products as
select
    'sku-' || (100 + range) as product_code,
    ['seats', 'storage', 'support', 'api'][1 + range % 4] as family,
    (1500 + 100 * whole(range, 'list price', 45))::bigint as list_price_cents,
    (3 + 9 * draw(range, 'cost'))::decimal(12, 2) as unit_cost
from range(1, 25);

create table world.fx_rates as
select
    row_number() over (order by day, currency) as rate_id,
    day as rate_date,
    currency,
    (rate * (1 + (currency <> 'USD')::integer * 0.004 * bell(day || currency, 'rate')))::decimal(12, 6) as usd_rate,
    day::timestamp as sim_happened,
    nightly(day) as sim_arrives
from calendar, (values ('USD', 1.0), ('EUR', 1.09), ('GBP', 1.27), ('CAD', 0.74)) as rates (currency, rate);

create temp table signups as
with everyone as (
    select later(getvariable('opening')::timestamp, -1 - 9000 * draw(range, 'age')) as created_at from range(500)
    union all
    select happened from happenings('signups', 18, 14)
),

numbered as (select row_number() over (order by created_at) as account_id, created_at from everyone)

select
    *,
    pick(account_id, 'country', ['US', 'US', 'US', 'US', 'CA', 'MX', 'GB', 'GB', 'DE', 'DE', 'FR', 'NL', 'AU', 'SG']) as country_code,
    pick(account_id, 'plan', ['starter', 'starter', 'team', 'team', 'business']) as plan_code,
    draw(account_id, 'test') < 0.02 as is_test,
    case when draw(account_id, 'upgrades') < 0.2 then later(created_at, 48 + 6000 * draw(account_id, 'upgrade')) end as upgraded_at
from numbered;

create table world.accounts as
select
    account_id, 'billing' || account_id || '@example.com' as billing_email, country_code, plan_code, is_test, created_at,
    created_at as updated_at,
    created_at as sim_happened, nightly(created_at) as sim_arrives, nightly(upgraded_at) as sim_leaves
from signups
union all
select
    account_id, 'billing' || account_id || '@example.com', country_code, 'scale', is_test, created_at, upgraded_at,
    created_at, nightly(upgraded_at), null
from signups
where upgraded_at is not null;

-- New accounts are billed most. A few invoices belong to accounts that were erased on request.
create temp table issued as
with chosen as (
    select
        50000 + n as invoice_id,
        happened as issued_at,
        case
            when draw(n, 'erased') < 0.012 then 900000 + whole(n, 'which erased', 40)
            when draw(n, 'new') < 0.25 then newest.account_id - whole(n, 'which new', 40) + 1
            else whole(n, 'which account', newest.account_id)
        end as account_id
    from happenings('invoices', 110, 13)
    asof join signups as newest on happened >= newest.created_at
)

select
    chosen.*,
    coalesce(countries.currency, 'USD') as currency,
    pick(invoice_id, 'reason', ['renewal', 'renewal', 'renewal', 'signup', 'upgrade', 'overage']) as billing_reason,
    case when draw(invoice_id, 'void') < 0.04 then 'void' when draw(invoice_id, 'void') < 0.1 then 'open' else 'paid' end as outcome,
    later(issued_at, case when draw(invoice_id, 'slow') < 0.15 then 120 else 0.5 end * draw(invoice_id, 'settles')) as settled_at,
    nightly(issued_at) + delayed(invoice_id, 'late invoice', 0.05) as loaded
from chosen
left join signups using (account_id)
left join world.countries using (country_code);

create table world.invoices as
select
    invoice_id, account_id, 'open' as status, billing_reason, currency, issued_at, null::timestamp as paid_at,
    loaded as _loaded_at,
    issued_at as sim_happened, loaded as sim_arrives,
    case when outcome <> 'open' then nightly(settled_at) end as sim_leaves
from issued
where outcome = 'open' or nightly(settled_at) > loaded
union all
select
    invoice_id, account_id, outcome, billing_reason, currency, issued_at, case when outcome = 'paid' then settled_at end,
    greatest(loaded, nightly(settled_at)),
    issued_at, greatest(loaded, nightly(settled_at)), null
from issued
where outcome <> 'open';

create table world.invoice_lines as
with lines as (
    select invoice_id, issued_at, loaded, invoice_id * 4 + unnest(range(whole(invoice_id, 'lines', 3))) as n from issued
)

select
    row_number() over (order by n) as line_id,
    invoice_id,
    product_code,
    pick(n, 'type', ['recurring', 'recurring', 'recurring', 'metered', 'one_off']) as line_type,
    whole(n, 'quantity', 5)::bigint as quantity,
    list_price_cents as unit_amount_cents,
    pick(n, 'discount', [0, 0, 0, 10, 20]) as discount_percent,
    issued_at as sim_happened,
    loaded as sim_arrives
from lines
join world.products on product_code = 'sku-' || (100 + whole(n, 'product', 24));

-- The processor sends a few webhooks twice. It corrects some fees days later, which leaves the load time as it was, so
-- the incremental model keeps the first figure.
create table world.payments as
with totals as (
    select invoice_id, sum(quantity * unit_amount_cents * (100 - discount_percent) // 100)::bigint as amount_cents
    from world.invoice_lines
    group by invoice_id
),

attempts as (
    select invoice_id, 'succeeded' as status, settled_at as received_at from issued where outcome = 'paid'
    union all
    select invoice_id, 'failed', later(issued_at, 0.01) from issued where draw(invoice_id, 'fails') < 0.12
),

payments as (
    select
        'py_' || left(md5(invoice_id || status), 14) as payment_id,
        invoice_id,
        pick(invoice_id, 'method', ['card', 'card', 'card', 'ach', 'sepa', 'wire']) as method,
        status,
        amount_cents,
        (30 + amount_cents * 0.02)::bigint as fee_cents,
        received_at,
        nightly(received_at) + delayed(invoice_id, 'late payment', 0.25) as _loaded_at,
        case when draw(invoice_id, 'corrected') < 0.1 then _loaded_at + to_days(whole(invoice_id, 'after', 20)) end as corrected
    from attempts
    join totals using (invoice_id)
),

versions as (
    select * exclude (corrected), received_at as sim_happened, _loaded_at as sim_arrives, corrected as sim_leaves from payments
    union all
    select * exclude (corrected) replace (fee_cents + 15 as fee_cents), received_at, corrected, null
    from payments
    where corrected is not null
)

select * from versions
union all
select * from versions where draw(payment_id, 'resent') < 0.01;

create table world.refunds as
with refunded as (
    select distinct payment_id, amount_cents, later(received_at, 1 + 70 * draw(payment_id, 'refund delay')) as refunded_at
    from world.payments
    where status = 'succeeded' and draw(payment_id, 'refunded') < 0.1
)

select
    row_number() over (order by refunded_at, payment_id) as refund_id,
    payment_id,
    pick(payment_id, 'why', ['requested', 'requested', 'duplicate', 'fraud']) as reason,
    (amount_cents * pick(payment_id, 'part', [0.5, 1.0]))::bigint as amount_cents,
    refunded_at,
    refunded_at as sim_happened,
    nightly(refunded_at) as sim_arrives
from refunded;

create table world.usage_events as
select
    md5(n || 'usage') as event_id,
    whole(n, 'user', newest.account_id)::bigint as account_id,
    pick(n, 'meter', ['api_calls', 'api_calls', 'storage_gb', 'compute_minutes', 'heartbeat']) as meter,
    (1 + exp(3.5 + 0.5 * bell(n, 'units')))::bigint as units,
    happened as occurred_at,
    nightly(happened) + delayed(n, 'late usage', 0.1) as _loaded_at,
    happened as sim_happened,
    _loaded_at as sim_arrives
from happenings('usage', 120, 15)
asof join signups as newest on happened >= newest.created_at;
