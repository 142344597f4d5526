"""The warehouse of the deploy gate's demo: one raw table, two chains of views, and what a profiler finds in them."""

from typing import Any

import duckdb

Database = duckdb.DuckDBPyConnection
# The row count, and each column's figures by DataHub's names.
Profile = tuple[int, dict[str, dict[str, Any]]]

RAW = "streaming.raw.playbacks"
CHURN_INPUTS = "streaming.features.churn_inputs"
UPGRADE_INPUTS = "streaming.features.upgrade_inputs"
# In the order in which they can be created.
VIEWS = {
    "streaming.staging.stg_playback_quality": f"""\
SELECT playback_id, account_id, minutes_watched AS minutes, buffering_seconds / 60 AS stalled_minutes
FROM {RAW}
WHERE device <> 'test'""",
    "streaming.marts.account_quality": """\
SELECT account_id, max(playback_id) AS last_playback_id, avg(minutes) AS mean_minutes,
  avg(stalled_minutes) AS mean_stall
FROM streaming.staging.stg_playback_quality
GROUP BY account_id""",
    CHURN_INPUTS: """\
SELECT account_id, mean_minutes AS usual_minutes, mean_stall / mean_minutes AS stall_ratio
FROM streaming.marts.account_quality""",
    "streaming.staging.stg_viewing": f"""\
SELECT playback_id, account_id, minutes_watched / 60 AS hours, CAST(device = 'tv' AS INTEGER) AS on_tv
FROM {RAW}
WHERE device <> 'test'""",
    "streaming.marts.account_viewing": """\
SELECT account_id, count(playback_id) AS playbacks, sum(hours) AS total_hours, sum(on_tv) AS tv_playbacks
FROM streaming.staging.stg_viewing
GROUP BY account_id""",
    UPGRADE_INPUTS: """\
SELECT account_id, total_hours / playbacks AS hours_per_playback, tv_playbacks / playbacks AS tv_share
FROM streaming.marts.account_viewing""",
}
# Nobody profiles the marts, so a report has some columns to call uninspected.
PROFILED = (RAW, *(view for view in VIEWS if ".marts." not in view))
DROPPED = "buffering_seconds"
CHANGES = {
    "drop-column": f"ALTER TABLE {RAW} DROP COLUMN {DROPPED}",
    # The player starts to report seconds.
    "shift-mean": f"UPDATE {RAW} SET minutes_watched = minutes_watched * 60",
}
PER_NIGHT = 400
NIGHTS_KEPT = 7
# The table keeps a week, so its ids keep growing while its size does not. A row depends only on its id.
LOAD = f"""\
CREATE OR REPLACE TABLE {RAW} AS
SELECT id AS playback_id,
  CAST(1 + hash(id, 'account') % 120 AS INTEGER) AS account_id,
  ['tv', 'tv', 'tv', 'phone', 'phone', 'web', 'tablet', 'test'][CAST(1 + hash(id, 'device') % 8 AS INTEGER)] AS device,
  CAST(5 + hash(id, 'minutes') % 900 / 10 AS DOUBLE) AS minutes_watched,
  CASE WHEN hash(id, 'reported') % 50 > 0 THEN CAST(hash(id, 'buffering') % 40 AS INTEGER) END AS buffering_seconds,
  '4.' || hash(id, 'version') % 6 AS app_version
FROM range($first, $last) AS ids(id)
WHERE hash(id, 'abandoned') % 20 > 0"""


def load(database: Database, night: int) -> None:
    """The raw table as that night's load leaves it, before any change."""
    last = 1_000_000 + night * PER_NIGHT
    database.execute(LOAD, {"first": last - NIGHTS_KEPT * PER_NIGHT, "last": last})


def create(database: Database) -> None:
    for table in (RAW, *VIEWS):
        database.execute(f"CREATE SCHEMA IF NOT EXISTS {table.rpartition('.')[0]}")
    load(database, 0)
    for view, sql in VIEWS.items():
        database.execute(f"CREATE VIEW {view} AS {sql}")


def columns(database: Database) -> dict[str, dict[str, str]]:
    """Each table's types. A view keeps its columns even once it can no longer run."""
    types_by_table: dict[str, dict[str, str]] = {table: {} for table in (RAW, *VIEWS)}
    listed = database.execute(
        "SELECT concat_ws('.', database_name, schema_name, table_name), column_name, data_type "
        "FROM duckdb_columns() WHERE NOT internal ORDER BY column_index"
    )
    for table, name, native in listed.fetchall():
        if table in types_by_table:
            types_by_table[table][name] = native
    return types_by_table


def profiles(database: Database) -> dict[str, Profile]:
    """Skips the views that need the dropped column, because querying one would abort the transaction."""
    schemas = columns(database)
    broken = {DROPPED}.difference(schemas[RAW])
    for view, sql in VIEWS.items():
        if broken.intersection(sql.split()):
            broken.add(view)
    return {table: _profile(database, table, schemas[table]) for table in PROFILED if table not in broken}


def _profile(database: Database, table: str, types: dict[str, str]) -> Profile:
    def figures(column: str) -> str:
        counts = f"nullCount: count(*) - count({column}), uniqueCount: count(DISTINCT {column})"
        functions = {} if types[column] == "VARCHAR" else {"min": "min", "max": "max", "mean": "avg", "stdev": "stddev"}
        values = "".join(f", {name}: round({function}({column}), 4)::VARCHAR" for name, function in functions.items())
        return f"{{{counts}{values}}}"

    rows, *measured = database.execute(f"SELECT count(*), {', '.join(map(figures, types))} FROM {table}").fetchall()[0]
    with_null_rates = [
        column_figures | {"nullProportion": round(column_figures["nullCount"] / max(rows, 1), 4)}
        for column_figures in measured
    ]
    return rows, dict(zip(types, with_null_rates, strict=True))
