"""The deploy gate's demo: two teams' models on one raw table, and the changes that a newcomer can make to it.

The catalog is told what the home's warehouse holds, and each night's load repeats the changes: a restart undoes none.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb
import msgspec

from evaluation.demo import playbacks
from evaluation.demo.calendar import Calendar
from evaluation.demo.playbacks import CHANGES, RAW, VIEWS, Database, Profile
from evaluation.estate.records import Estate, dataset_urn
from evaluation.estate.sql_lineage import column_lineage
from lineage.core.times import MINUTE

PLATFORM = "duckdb"
DOMAIN = "marketing"
WAREHOUSE = "warehouses/streaming.duckdb"
AUTHOR = "urn:li:corpuser:dana.okafor"
RESTORE = "restore"
NIGHTS = 7
LOAD_MINUTE = 15
# Each model's team, and the view and columns that its features are.
MODELS = {
    "churn_risk": ("ml-team", playbacks.CHURN_INPUTS, ("usual_minutes", "stall_ratio")),
    "upgrade_propensity": ("growth", playbacks.UPGRADE_INPUTS, ("hours_per_playback", "tv_share")),
}


class Journal(msgspec.Struct):
    """Kept in the warehouse, so that it is committed with the rows that it describes."""

    night: int = 0
    touched: int = 0
    changes: list[str] = []
    # By the time of the load that they followed.
    profiles: dict[int, dict[str, Profile]] = {}


def create_files(home: Path, calendar: Calendar) -> None:
    """Loads and profiles the nights since the warehouse was last touched, or the last week of them."""
    with _open_warehouse(home) as (database, journal):
        for night, at in list(calendar.nights(LOAD_MINUTE).items())[-NIGHTS:]:
            if at > journal.touched:
                journal.night = night
                journal.touched = at
                _reload(database, journal)
                journal.profiles[at] = playbacks.profiles(database)
        journal.profiles = dict(sorted(journal.profiles.items())[-NIGHTS:])


def describe(estate: Estate, home: Path) -> dict[str, str]:
    """Returns the URN of each model's version, by the name of its group."""
    with _open_warehouse(home) as (database, journal):
        columns = playbacks.columns(database)
    raw = estate.table(RAW, platform=PLATFORM, columns=columns[RAW], description="The last week's playbacks.")
    estate.own(raw, "data-platform", domain=DOMAIN)
    estate.add(AUTHOR, "corpUserInfo", {"active": True, "displayName": "Dana Okafor", "customProperties": {}})
    # The views were defined, and parsed, while the table was whole.
    original_columns = {table: [*types] for table, types in columns.items()} | {
        RAW: [*{*columns[RAW], playbacks.DROPPED}]
    }
    for view, sql in VIEWS.items():
        parents = {table: names for table, names in original_columns.items() if table in sql.split()}
        lineage = column_lineage(sql, parents, dialect=PLATFORM)
        derived = {name: [(_urn(table), column) for table, column in sources] for name, sources in lineage.items()}
        urn = estate.table(
            view, [*map(_urn, parents)], platform=PLATFORM, columns=columns[view], derived=derived, view=True
        )
        estate.add(urn, "viewProperties", {"materialized": False, "viewLanguage": "SQL", "viewLogic": sql})
        estate.own(urn, "analytics-engineering", domain=DOMAIN)
    estate.updates(raw, journal.profiles)
    for at, profiles in journal.profiles.items():
        _record_profiles(estate, profiles, at + 10 * MINUTE)
    return {name: _model(estate, name, min(journal.profiles)) for name in MODELS}


@contextlib.contextmanager
def changing(home: Path, change: str, now: int) -> Iterator[Estate]:
    """Yields what an ingestion finds after the change, which is kept only if the block succeeds."""
    with _open_warehouse(home) as (database, journal):
        journal.changes = [] if change == RESTORE else sorted({*journal.changes, change})
        journal.touched = now
        _reload(database, journal)
        estate = Estate(now)
        estate.schema(_urn(RAW), playbacks.columns(database)[RAW])
        estate.updates(_urn(RAW), [now], "ALTER" if change == "drop-column" else "UPDATE", actor=AUTHOR)
        _record_profiles(estate, playbacks.profiles(database), now)
        yield estate


@contextlib.contextmanager
def _open_warehouse(home: Path) -> Iterator[tuple[Database, Journal]]:
    (home / WAREHOUSE).parent.mkdir(exist_ok=True)
    with duckdb.connect(home / WAREHOUSE, config={"threads": 1}) as database:
        database.execute("BEGIN; CREATE TABLE IF NOT EXISTS journal (content BLOB)")
        if not (stored := database.execute("SELECT content FROM journal").fetchone()):
            playbacks.create(database)
        journal = msgspec.json.decode(stored[0], type=Journal) if stored else Journal()
        yield database, journal
        content = (msgspec.json.encode(journal),)
        if content != stored:
            database.execute("DELETE FROM journal; INSERT INTO journal VALUES (?)", content)
        database.execute("COMMIT")


def _reload(database: Database, journal: Journal) -> None:
    playbacks.load(database, journal.night)
    for change in journal.changes:
        database.execute(CHANGES[change])


def _record_profiles(estate: Estate, profiles: dict[str, Profile], at: int) -> None:
    for table, (rows, figures) in profiles.items():
        estate.profile(_urn(table), at, rows, figures)


def _model(estate: Estate, name: str, created: int) -> str:
    team, view, columns = MODELS[name]
    features = [estate.feature(f"{name}_features", column, [_urn(view)]) for column in columns]
    group = estate.model_group(name)
    version = estate.model(f"{name}_1", features, groups=[group], created={"time": created})
    for urn in (*features, estate.feature_table(f"{name}_features", features), group, version):
        estate.own(urn, team, domain=DOMAIN)
    return version


def _urn(table: str) -> str:
    return dataset_urn(table, PLATFORM)
