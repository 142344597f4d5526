"""From rows in a real warehouse to a verdict. DataHub says of every table that it was updated just now."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import duckdb
import pytest
from msgspec.structs import replace

from lineage.core.asset_rules import AssetRule, Check, Range
from lineage.core.times import DAY, HOUR, millis, moment
from lineage.core.urns import name_of
from lineage.diagnosis.engine import diagnose
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy

pytestmark = pytest.mark.slow

# A Monday.
AT = millis(datetime(2026, 3, 16, 5, tzinfo=UTC))
COLUMNS = {"id": "INTEGER", "event_at": "TIMESTAMP", "amount": "DOUBLE", "email": "TEXT"}


def events(*, until=0, days=45, weekdays_only=False, per_day=48):
    """Every half hour, up to so many days ago."""
    times = (moment(AT - until * DAY - step * DAY // per_day) for step in range((days - until) * per_day, 0, -1))
    kept = [at for at in times if not weekdays_only or at.weekday() < 5]
    return [(n, at.strftime("%Y-%m-%d %H:%M:%S"), 20.0 + n % 7, f"user{n}@example.com") for n, at in enumerate(kept)]


class Warehouse:
    def __init__(self, platform, site, catalog, path):
        self.platform = platform
        self.site = site
        self.catalog = catalog
        self.path = path
        self.urns = {}

    def connect(self):
        return closing(
            sqlite3.connect(self.path, isolation_level=None) if self.platform == "sqlite" else duckdb.connect(self.path)
        )

    def table(self, name, rows, parent=None, columns=COLUMNS, derived=None):
        with self.connect() as database:
            database.execute(f'CREATE TABLE "{name.upper()}" ({", ".join(map(" ".join, columns.items()))})')
            cells = ", ".join(
                f"json_extract(value, '$[{index}]')" if self.platform == "sqlite" else f"value ->> {index}"
                for index in range(len(columns))
            )
            database.execute(f'INSERT INTO "{name.upper()}" SELECT {cells} FROM json_each(?)', [json.dumps(rows)])
        return self.listed(name, parent, columns, derived)

    def listed(self, name, parent=None, columns=COLUMNS, derived=None):
        derived = derived and {column: [(self.urns[parent], source)] for column, source in derived.items()}
        parents = [self.urns[parent]] if parent else []
        urn = self.site.estate.table(
            f"shop.main.{name}", parents, platform=self.platform, columns=columns, derived=derived
        )
        self.site.estate.updates(urn, [AT - HOUR - days * DAY for days in range(10)])
        self.urns[name] = urn
        return urn

    def diagnose(self, name, *rules, **entry):
        self.catalog.load_records(self.site.estate.records)
        self.site.estate.records.clear()
        warehouse = WarehousePolicy(self.platform, f"{self.platform}:///{self.path}", "shop", **entry)
        investigator = Investigator(self.site.catalog, DiagnosisPolicy(assets=rules), warehouses=[warehouse])
        self.snapshot, diagnosis = investigator.diagnose(self.urns[name], at=AT)
        cited = [item for part in (*diagnosis.causes, *diagnosis.rejected, diagnosis) for item in part.evidence]
        for item in (item for item in cited if item.source == "probe"):
            self.check_reproduction(item)
        return diagnosis

    def by_probes_alone(self, *rules):
        """The last diagnosis, without what the investigation of rows added to it."""
        return diagnose(replace(self.snapshot, inquiry=None), DiagnosisPolicy(assets=rules))

    def check_reproduction(self, item):
        with self.connect() as database:
            ((value,),) = database.execute(item.reproduce).fetchall()
        if item.observed.endswith("Z"):
            assert millis(datetime.fromisoformat(str(value))) == millis(datetime.fromisoformat(item.observed)), item
        else:
            assert float(value) == pytest.approx(float(item.observed), rel=1e-5), item

    def blamed(self, name, *rules):
        return {name_of(cause.asset).rpartition(".")[2]: cause.kind for cause in self.diagnose(name, *rules).causes}


@pytest.fixture(params=["sqlite", "duckdb"])
def warehouse(request, sandbox_site, catalog, tmp_path):
    return Warehouse(request.param, sandbox_site, catalog, tmp_path / "shop.db")


def pipeline(warehouse, raw, staging, mart):
    warehouse.table("raw", raw)
    warehouse.table("staging", staging, "raw")
    warehouse.table("mart", mart, "staging")


def test_the_table_that_stopped_gaining_rows_is_the_cause(warehouse):
    pipeline(warehouse, events(), events(until=9), events(until=9))
    warehouse.site.estate.updates(warehouse.urns["staging"], [AT - HOUR], "ALTER")
    assert warehouse.blamed("mart") == {"staging": "freshness"}
    (cause,) = warehouse.by_probes_alone().causes
    assert (cause.asset, cause.kind, cause.confidence) == (warehouse.urns["staging"], "freshness", "certain")
    assert "9 days behind shop.main.raw" in cause.evidence[0].summary
    assert cause.evidence[0].field == "event_at"


def test_a_healthy_pipeline_is_healthy_and_only_the_asset_asked_about_is_probed(warehouse):
    pipeline(warehouse, events(), events(), events())
    diagnosis = warehouse.diagnose("mart")
    assert (diagnosis.verdict, diagnosis.rejected) == ("healthy", ())
    assert [probe.asset for probe in warehouse.snapshot.probes] == [warehouse.urns["mart"]]


def test_a_source_that_stopped_is_found_from_its_rhythm_or_its_sla(warehouse):
    pipeline(warehouse, *[events(until=9)] * 3)
    assert warehouse.blamed("mart") == {"raw": "freshness"}
    few = events(until=9)[-3:]
    warehouse.table("source", few)
    warehouse.table("copy", few, "source")
    assert warehouse.blamed("copy") == {}
    assert warehouse.blamed("copy", AssetRule("source", sla=timedelta(days=2))) == {"source": "freshness"}


def test_an_archive_is_not_stale_but_can_still_lag(warehouse):
    pipeline(warehouse, events(until=3000, days=3040), events(until=3009, days=3040), events(until=3009, days=3040))
    assert (warehouse.blamed("raw"), warehouse.blamed("mart")) == ({}, {"staging": "freshness"})


def test_a_weekday_feed_is_healthy_on_monday_morning(warehouse):
    warehouse.table("raw", events())
    warehouse.table("workdays", events(until=1, weekdays_only=True), "raw")
    assert warehouse.diagnose("workdays").verdict == "healthy"


def test_times_as_text_in_other_zones_do_not_lag(warehouse):
    tokyo = timezone(timedelta(hours=9))
    rows = events(until=5)[-3:]
    local = [(datetime.fromisoformat(f"{row[1]}Z").astimezone(tokyo).isoformat(),) for row in rows]
    warehouse.table("raw", local, columns={"seen": "TEXT"})
    warehouse.table("copy", [(row[1],) for row in rows], "raw", columns={"seen": "TEXT"})
    assert warehouse.diagnose("copy", AssetRule("*", grain=timedelta(hours=1))).verdict == "healthy"
    assert len({probe.newest for probe in warehouse.snapshot.probes}) == 1


def test_a_row_from_the_future_is_left_out_of_freshness_and_reported_by_itself(warehouse):
    stray = (0, "2099-01-01 00:00:00", 21.0, "")
    warehouse.table("raw", events())
    warehouse.table("staging", [*events(until=9), stray], "raw")
    (cause,) = warehouse.diagnose("staging").causes
    assert cause.kind == "freshness"
    assert any("1 row is dated in the future" in item.summary for item in cause.evidence)


@pytest.mark.parametrize(
    ("newest", "expected"), [("2026-03", {}), ("2026-02", {}), ("2025-12", {"monthly": "freshness"})]
)
def test_a_monthly_roll_up_does_not_lag_within_its_grain(warehouse, newest, expected):
    months = [f"{year}-{month:02}" for year in (2025, 2026) for month in range(1, 13)]
    warehouse.table("raw", events())
    rows = [(f"{month}-01",) for month in months if month <= newest]
    warehouse.table("monthly", rows, "raw", columns={"month": "DATE"}, derived={"month": "event_at"})
    assert warehouse.blamed("monthly") == expected


def test_a_truncated_table_is_the_cause(warehouse):
    pipeline(warehouse, events(), [], [])
    assert warehouse.blamed("mart") == {"staging": "volume"}


def test_a_first_probe_sees_a_jump_in_the_latest_days(warehouse):
    def spoilt(change):
        return [change(row) if row[1] >= "2026-03-14" else row for row in events()]

    emptied = spoilt(lambda row: (*row[:3], None))
    inflated = spoilt(lambda row: (*row[:2], row[2] * 100, row[3]))
    pipeline(warehouse, events(), emptied, emptied)
    warehouse.table("inflated", inflated)
    warehouse.table("thinned", [row for row in events() if row[1] < "2026-03-14" or row[0] % 8 == 0])
    assert warehouse.blamed("mart") == {"staging": "null_rate"}
    assert (warehouse.blamed("inflated"), warehouse.blamed("thinned")) == (
        {"inflated": "distribution"},
        {"thinned": "missing_rows"},
    )
    assert [cause.kind for cause in warehouse.by_probes_alone().causes] == ["volume"]


def test_a_rebuild_that_lost_values_throughout_is_found_against_the_parent(warehouse):
    halved = [(*row[:3], row[3] if row[0] % 2 else None) for row in events()]
    pipeline(warehouse, events(), halved, halved)
    assert warehouse.blamed("mart") == {"staging": "null_rate"}


def test_declared_checks_are_traced_to_where_they_first_fail_and_show_no_value(warehouse):
    rows = events()
    rows[100] = (*rows[100][:2], 14280.0, "not-an-address")
    pipeline(warehouse, events(), rows, rows)
    checks = (
        Check(column="amount", range=Range(min=0, max=1000)),
        Check(column="email", sql="email LIKE '%@%'"),
        Check(column="id", unique=True),
        Check(column="absent", not_null=True),
    )
    diagnosis = warehouse.diagnose("mart", AssetRule("shop.main.*", checks=checks))
    (cause,) = diagnosis.causes
    assert (cause.asset, cause.kind) == (warehouse.urns["staging"], "assertion_failed")
    assert [item.observed for item in cause.evidence if item.source == "probe"] == ["1", "1"]
    assert any("not_null(absent) could not run" in gap.reason for gap in diagnosis.coverage.gaps)
    assert not any(value in warehouse.snapshot.encode().decode() for value in ("example.com", "not-an-address"))


def test_a_missing_table_or_a_spent_budget_is_unknown_with_the_reason(warehouse):
    warehouse.table("raw", events(until=9))
    warehouse.listed("gone", "raw")
    diagnosis = warehouse.diagnose("gone", daily_probes=1)
    reasons = [gap.reason for gap in diagnosis.coverage.gaps if "could not be probed" in gap.reason]
    assert sorted("daily_probes" in reason for reason in reasons) == [False, True]
    assert (diagnosis.verdict, "has no table" in diagnosis.summary) == ("inconclusive", True)


def test_a_mart_without_dates_is_as_stale_as_what_it_is_made_from(warehouse):
    warehouse.table("raw", events())
    for name, until in (("stale", 9), ("fresh", 0)):
        warehouse.table(name, events(until=until), "raw")
        warehouse.table(f"{name}_totals", [(1, 2.5), (2, 3.5)], name, columns={"zone": "INTEGER", "total": "DOUBLE"})
    assert (warehouse.blamed("stale_totals"), warehouse.blamed("fresh_totals")) == ({"stale": "freshness"}, {})


def test_rows_from_long_ago_can_still_lag(warehouse):
    pipeline(warehouse, events(until=4000, days=4040), *[events(until=4009, days=4040)] * 2)
    assert list(warehouse.blamed("mart")) == ["staging"]
    assert [cause.kind for cause in warehouse.by_probes_alone().causes] == ["freshness"]


@pytest.mark.parametrize("place", [3, 400, 499])
def test_no_column_of_a_wide_table_is_skipped(warehouse, place):
    columns = {"event_at": "TIMESTAMP", **{f"c{number}": "TEXT" for number in range(1, 500)}}
    warehouse.table("dates", [(row[1],) for row in events(days=12, per_day=24)], columns={"event_at": "TIMESTAMP"})
    values = dict.fromkeys(columns, "'v'")
    values.update({"event_at": "event_at", f"c{place}": "CASE WHEN event_at < '2026-03-13' THEN 'v' END"})
    with warehouse.connect() as database:
        database.execute(f"CREATE TABLE wide ({', '.join(map(' '.join, columns.items()))})")
        database.execute(f"INSERT INTO wide SELECT {', '.join(values.values())} FROM dates")
    warehouse.listed("wide", columns=columns)
    diagnosis = warehouse.diagnose("wide")
    for found in (warehouse.by_probes_alone(), diagnosis):
        assert [(cause.kind, cause.column) for cause in found.causes] == [("null_rate", f"c{place}")], found.summary
