-- The rows are TPC-H's. A stretch of its order dates is moved onto the calendar, and a quiet day drops some orders.
set variable first_day = date '1992-06-01' + whole(1, 'stretch', 1900);
set variable shift = getvariable('opening') - getvariable('first_day');
set variable last_day = (select max(day) from calendar) - getvariable('shift')::integer;

create macro moved(day) as day + getvariable('shift')::integer;

create table world.orders as
select
    o_orderkey, o_custkey, o_totalprice, moved(o_orderdate) as o_orderdate, o_orderpriority, o_clerk,
    later(day::timestamp, 12) as sim_happened,
    nightly(day) as sim_arrives
from read_parquet(getvariable('tpch') || '/orders.parquet')
join calendar on day = moved(o_orderdate)
where draw(o_orderkey, 'kept') < occasion;

-- A line's ship date is filled in when it ships.
create table world.lineitem as
with lines as (
    select
        l_orderkey, l_linenumber, l_partkey, l_suppkey, l_quantity, l_extendedprice, l_discount, l_tax, l_shipmode,
        l_shipinstruct, moved(l_shipdate) as l_shipdate, sim_happened, sim_arrives
    from read_parquet(getvariable('tpch') || '/lines.parquet') as lines
    join world.orders on l_orderkey = o_orderkey
    where lines.o_orderdate between getvariable('first_day') and getvariable('last_day')
)

select * replace (null::date as l_shipdate), nightly(l_shipdate) as sim_leaves from lines
union all
select * replace (nightly(l_shipdate) as sim_arrives), null from lines where l_shipdate <= (select max(day) from calendar);

-- A customer is copied to the warehouse with their first order.
create table world.customer as
with firsts as (select o_custkey, min(sim_happened) as sim_happened, min(sim_arrives) as sim_arrives from world.orders group by 1)

select c_custkey, c_name, c_nationkey, c_acctbal, c_mktsegment, sim_happened, sim_arrives
from read_parquet(getvariable('tpch') || '/customer.parquet')
join firsts on c_custkey = o_custkey;

create table world.part as
select p_partkey, p_mfgr, p_brand, p_type, p_retailprice
from read_parquet(getvariable('tpch') || '/part.parquet')
where p_partkey in (select l_partkey from world.lineitem);

create table world.partsupp as
select ps_partkey, ps_suppkey, ps_supplycost
from read_parquet(getvariable('tpch') || '/partsupp.parquet')
semi join world.lineitem on ps_partkey = l_partkey and ps_suppkey = l_suppkey;

-- TPC-H has no change over time, so a tenth of the suppliers settle their balance, for the snapshot to see.
create table world.supplier as
with suppliers as (
    select
        s_suppkey, s_name, s_nationkey, s_acctbal,
        (getvariable('opening') - 30)::timestamp as listed,
        case when draw(s_suppkey, 'settles') < 0.1 then later(listed, 720 + 2400 * draw(s_suppkey, 'when')) end as settled
    from read_parquet(getvariable('tpch') || '/supplier.parquet')
)

select
    s_suppkey, s_name, s_nationkey, s_acctbal, listed as s_updated_at,
    listed as sim_happened, listed as sim_arrives, nightly(settled) as sim_leaves
from suppliers
union all
select s_suppkey, s_name, s_nationkey, 0, settled, listed, nightly(settled), null from suppliers where settled is not null;

create table world.nation as select n_nationkey, n_name, n_regionkey from read_parquet(getvariable('tpch') || '/nation.parquet');

create table world.region as select r_regionkey, r_name from read_parquet(getvariable('tpch') || '/region.parquet');
