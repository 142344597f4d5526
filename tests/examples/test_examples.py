"""The files under examples/, run as they are against a live server."""

import json
import os
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.stack import PATIENCE_SECONDS, user_environment

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
AIRFLOW = os.environ.get("HEADWATER_TEST_AIRFLOW")


def run(*command, **settings):
    environment = user_environment(PATH=PATH, **settings)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def test_the_ci_step_passes_only_while_the_asset_is_known_not_to_be_held(pipeline):
    workflow = yaml.safe_load((EXAMPLES / "github-actions/holds.yml").read_text())
    [step] = (step for step in workflow["jobs"]["publish"]["steps"] if step.get("id") == "holds")

    def run_step(**stored):
        names = {name: re.fullmatch(r"\${{ (?:vars|secrets)\.(\w+) }}", text)[1] for name, text in step["env"].items()}
        settings = {name: (pipeline.settings | stored)[source] for name, source in names.items()}
        # As GitHub runs `shell: bash`.
        return run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], **settings)

    clear = run_step()
    assert clear.returncode == 0
    assert "::error" not in clear.stdout
    pipeline.recall()
    held = run_step()
    assert held.returncode == 1
    assert "::error title=Held by a recall::" in held.stdout
    assert "/recall/" in held.stdout
    unknown = run_step(HEADWATER_URL=NOBODY_HOME.url)
    assert unknown.returncode == 2
    assert "::error title=Could not check" in unknown.stdout


@pytest.fixture
def run_dag(pipeline, tmp_path):
    """Takes the server's address. Gives the run's and tasks' states, the most tries of any, and the log so far."""
    dag = EXAMPLES / "airflow/daily_sales.py"
    log = tmp_path / "log"
    environment = user_environment(
        PATH=PATH,
        AIRFLOW_HOME=str(tmp_path),
        AIRFLOW__CORE__DAGS_FOLDER=str(dag.parent),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="0",
        AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=f"sqlite:///{tmp_path}/airflow.db",
        AIRFLOW__USAGE_DATA_COLLECTION__ENABLED="false",
        SCARF_ANALYTICS="false",
        AIRFLOW_VAR_HEADWATER_TOKEN=pipeline.settings["HEADWATER_TOKEN"],
    )
    reading, writing = os.pipe()
    command = [Path(AIRFLOW) / "bin/python", "-u", Path(__file__).with_name("run_dag.py"), dag, str(writing)]

    def run(url):
        print(url, file=airflow.stdin, flush=True)
        answer = select.select([answers], [], [], PATIENCE_SECONDS)[0] and answers.readline()
        assert answer, log.read_text()
        return *json.loads(answer), log.read_text()

    with log.open("w") as output, os.fdopen(reading) as answers:
        pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output, "pass_fds": [writing]}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as airflow:
            os.close(writing)
            yield run
            airflow.kill()


@pytest.mark.skipif(not AIRFLOW, reason="HEADWATER_TEST_AIRFLOW does not name a virtual environment with Airflow 3")
def test_the_dag_builds_when_clear_and_fails_its_run_when_held_or_it_cannot_tell(pipeline, run_dag):
    failed = {"check_inputs": "failed", "build": "upstream_failed", "the run": "failed"}
    states, tries, log = run_dag(pipeline.url)
    assert (states, tries) == ({"check_inputs": "success", "build": "success", "the run": "success"}, 1), log
    pipeline.recall()
    states, tries, log = run_dag(pipeline.url)
    assert (states, tries) == (failed, 3), log
    assert f"/incidents/{pipeline.incident['id']}/recall/" in log
    states, tries, log = run_dag(NOBODY_HOME.url)
    assert (states, tries) == (failed, 3), log
    assert pipeline.settings["HEADWATER_TOKEN"] not in log
