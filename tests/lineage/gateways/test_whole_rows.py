import pytest

from evaluation.estate.records import dataset_urn
from lineage.core.observations import Column
from lineage.core.snapshot import Asset
from lineage.gateways.datahub.sql.predicates import may_read_any_column

COLUMNS = tuple(Column(name, "int") for name in ("id", "zone", "fare", "rider.city"))
INPUTS = [Asset(dataset_urn("bikes.raw.trips"), columns=COLUMNS)]


@pytest.mark.parametrize(
    ("platform", "sql"),
    [
        ("postgres", "select t.id, to_jsonb(t)::text from trips t"),
        ("postgres", "select row_to_json(trips) from raw.trips"),
        ("postgres", "select to_jsonb(t) as t from trips t join docks d on d.id = t.id"),
        ("postgres", "select t.to_jsonb from trips t"),
        ("postgres", "select row(t.*) from trips t"),
        ("postgres", "select count(distinct t.*) from trips t"),
        ("postgres", "select (select to_jsonb(t)) from trips t"),
        ("postgres", "with c as (select * from trips) select json_agg(c) from c"),
        ("postgres", "select json_agg(x) from (select * from trips) x"),
        ("postgres", "select id from trips natural join prices"),
        ("postgres", "select a from trips t (a, b, c) where c > 0"),
        ("postgres", "select id from (select * from trips except select * from old_trips) x"),
        ("postgres", "select id from (select * from old_trips union all select * from trips) x where price > 0"),
        ("postgres", "select id from (select * from trips order by 3 limit 5) x"),
        ("postgres", "select id from docks where (id, zone, cost) in (select * from trips)"),
        ("postgres", "select unheard_of from trips"),
        ("duckdb", "select md5(t::text) from trips t"),
        ("duckdb", "select max(columns('^far')) from trips"),
        ("duckdb", "select id from trips where columns(*) is not null"),
        ("duckdb", "select struct_pack(*columns(*)) from trips"),
        ("duckdb", "select count(*) from (select distinct * exclude (id) from trips) x"),
        ("duckdb", "select count(*) from (select * from trips group by all) x"),
        ("duckdb", "select id from trips where #3 > 0"),
        ("duckdb", "select id from (pivot trips on zone using count(*)) x"),
        ("duckdb", "select id from query_table('trips')"),
        ("snowflake", "select object_construct(*) from trips"),
        ("snowflake", "select hash(*) from trips"),
        ("snowflake", "select {*} from trips"),
        ("snowflake", "select count(t.*) from trips t"),
        ("snowflake", "select id from trips where $3 > 0"),
        ("snowflake", "select id from trips where identifier('fare') > 0"),
        ("snowflake", "select id from trips pivot (count(id) for zone in (any))"),
        ("bigquery", "select to_json_string(t) from `bikes.raw.trips` t"),
        ("bigquery", "select array(select as struct * from raw.trips)"),
        ("bigquery", "select id from ml.predict(model m, table raw.trips)"),
    ],
)
def test_sql_that_may_read_a_column_without_naming_it(platform, sql):
    assert may_read_any_column(sql, platform, INPUTS)


@pytest.mark.parametrize(
    ("platform", "sql"),
    [
        ("postgres", "select zone, count(*) as n from trips group by 1 order by n"),
        ("postgres", "with trips as (select * from raw.trips) select trips.zone, id from trips"),
        ("postgres", "select t.*, capacity from trips t join docks d using (zone)"),
        ("postgres", "select id from docks d where exists (select * from trips t where t.id = d.id)"),
        ("postgres", "select * from trips union all select * from old_trips"),
        ("postgres", "create table zones as select zone from (select * from trips) x"),
        ("postgres", "insert into zones (zone) select zone from trips"),
        ("postgres", "select zone from trips zone"),
        ("postgres", "select id, n from trips, generate_series(1, 3) g (n)"),
        ("duckdb", "with n as (select count(*) as n from trips) select n.n from n"),
        ("duckdb", "select * exclude (fare) from trips"),
        ("snowflake", "select datediff(day, id, current_date), count(*) over () from trips"),
        ("bigquery", "select rider.city, t.rider.city from `bikes.raw.trips` t"),
    ],
)
def test_sql_that_names_all_that_it_reads(platform, sql):
    assert not may_read_any_column(sql, platform, INPUTS)
