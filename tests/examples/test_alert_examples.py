"""The examples that post alerts, run as they are against a live server."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import pytest

from tests.evaluation.sandbox.builders import dataset, present
from tests.fixtures.stack import PATIENCE_SECONDS, user_environment
from tests.incidents.integrations.conftest import firing

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
AIRFLOW = os.environ.get("HEADWATER_TEST_AIRFLOW")


def test_great_expectations_failures_arrive_once_and_without_row_values(live_server, desk, make_token, monkeypatch):
    desk.catalog.load_records(present(dataset("shop.raw.users")))
    monkeypatch.setenv("HEADWATER_URL", live_server.url)
    monkeypatch.setenv("HEADWATER_TOKEN", make_token())
    send_failures = runpy.run_path(str(EXAMPLES / "great-expectations/headwater_alerts.py"))["send_failures"]
    # What Great Expectations 1.25 gave for a table of three rows.
    text = Path(__file__).with_name("gx_validation.json").read_text()

    assert send_failures(json.loads(text), "raw.users") == send_failures(json.loads(text), "raw.users")
    desk.work()
    assert sorted((one.kind, one.column, one.message, one.urn) for one in firing()) == [
        ("distribution", "email", "Unexpected values: 1.", dataset("shop.raw.users")),
        ("null_rate", "email", "Unexpected values: 1.", dataset("shop.raw.users")),
        ("volume", "", "", dataset("shop.raw.users")),
    ]
    assert "secret" in text
    assert "secret" not in desk.responder.get("alerts/").content.decode()


@pytest.mark.skipif(not AIRFLOW, reason="HEADWATER_TEST_AIRFLOW does not name a virtual environment with Airflow 3")
def test_a_failed_airflow_task_is_an_alert_on_its_job(live_server, desk, make_token, tmp_path):
    job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,shop,prod),load_orders)"
    desk.catalog.load_records(present(job))
    dag = EXAMPLES / "airflow/report_failures.py"
    token = make_token()
    environment = user_environment(
        AIRFLOW_HOME=str(tmp_path),
        AIRFLOW__CORE__DAGS_FOLDER=str(dag.parent),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW__USAGE_DATA_COLLECTION__ENABLED="false",
        SCARF_ANALYTICS="false",
        AIRFLOW_VAR_HEADWATER_TOKEN=token,
    )
    command = [Path(AIRFLOW) / "bin/python", EXAMPLES.parent / "tests/examples/run_dag.py", dag, "1"]
    pipes = {"input": live_server.url, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    log = subprocess.run(command, env=environment, text=True, timeout=PATIENCE_SECONDS, **pipes).stdout
    desk.work()
    assert [(one.urn, one.kind, one.message) for one in firing()] == [(job, "job_failed", "ValueError")], log
    assert token not in log
