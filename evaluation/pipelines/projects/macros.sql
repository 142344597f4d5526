-- What every project's rows.sql is written with. Chance is a hash of the case's seed, so rows can be made again.

set variable opening = (select min(day) from calendar);

create macro draw(key, salt) as
    ((hash(xor(hash(key), hash(salt || getvariable('seed')))) >> 16)::double + 0.5) / 281474976710656;

create macro bell(key, salt) as sqrt(-2 * ln(draw(key, salt || ' radius'))) * cos(2 * pi() * draw(key, salt || ' angle'));

create macro whole(key, salt, most) as 1 + floor(draw(key, salt) * most)::integer;

-- Repeat a choice to make it likelier.
create macro pick(key, salt, choices) as choices[whole(key, salt, len(choices))];

create macro later(moment, hours) as moment + to_seconds(floor(hours * 3600)::bigint);

-- When the next load lands.
create macro nightly(moment) as date_trunc('day', moment)::timestamp + interval 26 hour;
create macro hourly(moment) as date_trunc('hour', moment) + interval 65 minute;

-- A share of the rows miss their load by one or two days.
create macro delayed(key, salt, share) as
    to_days(case when draw(key, salt) < share / 3 then 2 when draw(key, salt) < share then 1 else 0 end);

-- Events numbered in time order. Their count follows the day's demand, with noise of their own, and peaks at an hour.
create macro happenings(salt, per_day, peak) as table
    with counted as (
        select day, per_day * demand * (1 + 0.02 * bell(day, salt || ' level')) as mean from calendar
    ),

    spread as (
        select day, unnest(range(greatest(0, round(mean + sqrt(mean) * bell(day, salt || ' count')))::integer)) as place
        from counted
    ),

    timed as (
        select later(day::timestamp, (48 + peak + 3.8 * bell(epoch(day)::bigint + place, salt || ' hour')) % 24) as happened
        from spread
    )

    select row_number() over (order by happened) as n, happened from timed;
