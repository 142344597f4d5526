"""Two copies of a pipeline. All their tables were updated last night, but one has gained no rows for nine days."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

from evaluation.demo.calendar import Calendar, Scenario
from evaluation.estate.records import Estate
from lineage.core.times import DAY, iso

# One name is a prefix of the other, as happens with regions and replicas.
HEALTHY = "deliveries"
STALE = "deliveries_eu"
STALE_FOR = 9 * DAY
TRIPS = {"trip_id": "INTEGER", "picked_up_at": "TIMESTAMP", "minutes": "REAL"}
DAYS = {"day": "DATE", "trips": "INTEGER", "mean_minutes": "REAL"}

POLICY = f"""\
warehouses:
  - {{platform: sqlite, instance: {HEALTHY}, url: "sqlite:///warehouses/{HEALTHY}.db"}}
  - {{platform: sqlite, instance: {STALE}, url: "sqlite:///warehouses/{STALE}.db"}}
watches:
  - {{upstream_of: {HEALTHY}.eta_model, every: 1h}}
  # Remove the # below, and within seconds the watch opens an incident by itself.
  # - {{upstream_of: {STALE}.eta_model, every: 1h}}
"""


def build(estate: Estate, calendar: Calendar) -> Scenario:
    models = {}
    for copy in (HEALTHY, STALE):
        raw = estate.table(f"{copy}.main.raw_trips", platform="sqlite", columns=TRIPS)
        copied = {column: [(raw, column)] for column in TRIPS}
        staging = estate.table(f"{copy}.main.staging_trips", [raw], platform="sqlite", columns=TRIPS, derived=copied)
        rolled_up = {
            column: [(staging, source)]
            for column, source in zip(DAYS, ("picked_up_at", "trip_id", "minutes"), strict=True)
        }
        mart = estate.table(
            f"{copy}.main.mart_daily_trips", [staging], platform="sqlite", columns=DAYS, derived=rolled_up
        )
        models[copy] = estate.model(
            f"{copy}.eta_model", [estate.feature(f"{copy}.trip_features", "mean_minutes", [mart])]
        )
        for minutes, urn in ((5, raw), (25, staging), (45, mart)):
            estate.own(urn, "data-platform" if urn == raw else "analytics-engineering", domain="logistics")
            estate.updates(urn, calendar.nights(minutes).values())
        estate.own(models[copy], "ml-team", domain="logistics")
    return Scenario(models[STALE])


def fill_warehouses(folder: Path, calendar: Calendar) -> None:
    folder.mkdir(exist_ok=True)
    loaded = max(calendar.nights(0).values())
    for copy, staged in ((HEALTHY, loaded), (STALE, calendar.night - STALE_FOR)):
        draft = folder / f"{copy}.new"
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database, database:
            for table, columns in (("raw_trips", TRIPS), ("staging_trips", TRIPS), ("mart_daily_trips", DAYS)):
                database.execute(f"CREATE TABLE {table} ({', '.join(' '.join(column) for column in columns.items())})")
            database.executemany(
                "INSERT INTO raw_trips VALUES (NULL, ?, ?)", _trips(copy, calendar.night - 40 * DAY, loaded)
            )
            database.execute("UPDATE raw_trips SET trip_id = rowid")
            database.execute("INSERT INTO staging_trips SELECT * FROM raw_trips WHERE picked_up_at < ?", [iso(staged)])
            database.execute(
                "INSERT INTO mart_daily_trips SELECT date(picked_up_at), count(trip_id), avg(minutes) "
                "FROM staging_trips WHERE date(picked_up_at) < ? GROUP BY 1",
                [iso(staged)[:10]],
            )
        draft.replace(folder / f"{copy}.db")


def _trips(copy: str, since: int, until: int) -> list[tuple[str, float]]:
    trips = []
    for day in range(since // DAY, until // DAY + 1):
        rng = random.Random(f"{copy} {day}")
        times = sorted(day * DAY + rng.randrange(DAY) for _ in range(rng.randint(380, 420)))
        trips += [(iso(at), round(rng.gammavariate(6, 4), 1)) for at in times if at < until]
    return trips
