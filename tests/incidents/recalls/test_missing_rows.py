"""Recalls of stale data and failed jobs, where what is wrong is the rows that are not there."""

import sqlite3
from contextlib import closing

import pytest
import yaml

from evaluation.demo import stale_data
from evaluation.demo.calendar import Calendar
from evaluation.estate.records import Estate, dataset_urn
from tests.fixtures.desk import now
from tests.incidents.conftest import CAUSE
from tests.incidents.recalls.conftest import Recalling, tick

pytestmark = pytest.mark.slow

STAGING = dataset_urn("deliveries_eu.main.staging_trips", "sqlite")
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly_ingest,prod),load_orders)"


@pytest.mark.parametrize("new_id", ["trip_id", "trip_id * 7919 % 1000003"], ids=["ids in order", "ids in no order"])
def test_timestamps_that_agree_prove_nothing_while_a_late_row_is_missing(desk, approvers, tmp_path, new_id):
    stale_data.fill_warehouses(tmp_path, Calendar(now(), now()))
    warehouse = {"platform": "sqlite", "instance": "deliveries_eu", "url": "sqlite:///deliveries_eu.db"}
    (tmp_path / "headwater.yaml").write_text(yaml.safe_dump({"warehouses": [warehouse]}))

    with closing(sqlite3.connect(tmp_path / "deliveries_eu.db")) as database, database:
        (late,) = database.execute(
            f"SELECT {new_id} FROM raw_trips ORDER BY trip_id DESC LIMIT 1 OFFSET 1500"
        ).fetchone()
        for table in ("raw_trips", "staging_trips"):
            database.executescript(f"UPDATE {table} SET trip_id = -({new_id}); UPDATE {table} SET trip_id = -trip_id")

    def load(where):
        with closing(sqlite3.connect(tmp_path / "deliveries_eu.db")) as database, database:
            missing = f"trip_id NOT IN (SELECT trip_id FROM staging_trips) AND {where}"
            database.execute(f"INSERT INTO staging_trips SELECT * FROM raw_trips WHERE {missing}")

    recall = Recalling(desk, desk.load_demo()["stale-data"].asset).contain()
    load(f"trip_id <> {late}")
    recall.ask("verify")
    staging = recall.hold(STAGING)
    passing = [check["key"].split()[0] for check in staging["checks"] if check["after"]]
    assert staging["state"] == "active"
    assert "freshness" in passing
    load("TRUE")
    # With no budget for an investigation, only the equal counts can prove it.
    policy = {"warehouses": [warehouse], "limits": {"diagnosis_queries": 1}}
    (tmp_path / "headwater.yaml").write_text(yaml.safe_dump(policy))
    recall.ask("verify")
    assert recall.holds("cleared") == ["staging_trips"]
    assert "as many rows as" in recall.hold(STAGING)["proof"]["summary"]


@pytest.mark.parametrize(("build", "state"), [(None, "active"), ("full", "cleared")])
def test_a_job_that_runs_again_proves_its_table_only_if_it_replaces_it(desk, approvers, tmp_path, build, state):
    (tmp_path / "headwater.yaml").write_text(yaml.safe_dump({"assets": [{"match": "raw.orders", "build": build}]}))
    recall = Recalling(desk, desk.load_demo()["failed-job"].asset).contain()
    assert JOB not in [hold["asset"] for hold in recall.incident["recall"]["holds"]]
    estate = Estate(now())
    estate.updates(CAUSE, [tick()])
    estate.run(JOB, tick())
    estate.records[-1]["aspect"]["json"]["timestampMillis"] = tick()
    desk.catalog.load_records(estate.records)
    recall.ask("verify")
    assert (recall.hold(CAUSE)["state"], len(recall.holds("cleared"))) == (state, state == "cleared")
