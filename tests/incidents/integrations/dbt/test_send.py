"""`headwater send dbt`, against a live server."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from headwater.cli.pipelines.send import command
from incidents.models import Delivery
from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.stack import user_environment
from tests.incidents.integrations.conftest import firing
from tests.incidents.integrations.dbt.artifacts import BILLING, ORDERS, RAW, freshness, manifest, result, run

FAILED = run(result(ORDERS, "error", message="größe"), result(BILLING, "skipped"))


def write(folder, encoding="utf-8", **files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text, encoding)


def send(folder, **settings):
    done = CliRunner().invoke(command, ["dbt", str(folder), "--json"], env=settings, standalone_mode=False)
    assert not done.exception
    return done.return_value, json.loads(done.stdout)


def test_a_run_is_sent_once_and_without_django(live_server, desk, make_token, tmp_path):
    write(tmp_path, "utf-16", manifest=manifest(), run_results=FAILED)
    write(tmp_path, "utf-8-sig", sources=freshness(result(RAW, "error")))
    settings = {"HEADWATER_URL": live_server.url, "HEADWATER_TOKEN": make_token()}
    settings |= {"GITHUB_RUN_ID": "", "CI_JOB_URL": "https://ci.example.com/7"}
    arguments = [sys.executable, "-X", "importtime", "-m", "headwater", "send", "dbt", tmp_path]
    done = subprocess.run(arguments, env=user_environment(**settings), capture_output=True, text=True, timeout=120)

    assert done.returncode == 0
    assert "run_results.json: 1 failed, 1 skipped" in done.stdout
    assert "msgspec" in done.stderr
    assert "django" not in done.stderr
    assert "datahub" not in done.stderr
    desk.work()
    assert [(alert.asset, alert.message, alert.url) for alert in firing()] == [
        (ORDERS, "größe", "https://ci.example.com/7"),
        (RAW, "", "https://ci.example.com/7"),
    ]
    code, again = send(tmp_path, **settings)
    assert (code, again["repeat"], again["delivery"]) == (0, True, Delivery.objects.get().pk)

    code, refused = send(tmp_path, **settings | {"HEADWATER_TOKEN": "wrong"})
    assert code == 2
    assert refused["error"]["code"] == "not_signed_in"

    # The stale source is not lost with the overwritten results.
    write(tmp_path, run_results=run(result(ORDERS, "success"), which="generate"))
    code, partly = send(tmp_path, **settings)
    assert code == 2
    assert partly["files"] == ["manifest.json", "sources.json"]
    assert "docs" in partly["error"]["message"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (None, "does not exist"),
        ({"run_results": FAILED}, "has no manifest.json"),
        ({"manifest": manifest()}, "neither run_results.json nor sources.json"),
        ({"manifest": FAILED, "run_results": FAILED}, "not dbt's manifest file"),
        ({"manifest": manifest(), "run_results": run(result("model.other.x", "error"))}, "do not belong together"),
        ({"manifest": manifest(), "run_results": run(which="generate")}, "`dbt docs generate`"),
        ({"manifest": manifest(), "run_results": json.dumps(FAILED)[:-9]}, "run_results.json is not valid JSON"),
        ({"manifest": "", "run_results": FAILED}, "manifest.json is empty"),
        ({"manifest": manifest(), "run_results": run({"status": "error"})}, "`unique_id` - at `$.results[0]`"),
        ({"manifest": " " * 9000, "run_results": FAILED}, "HEADWATER_MAX_ARTIFACT_BYTES"),
        ({"manifest": manifest(), "run_results": FAILED}, "cannot be reached"),
    ],
)
def test_what_cannot_be_sent_is_named(tmp_path, files, said):
    write(tmp_path, **files or {})
    settings = {"HEADWATER_URL": NOBODY_HOME.url, "HEADWATER_TOKEN": "x", "HEADWATER_MAX_ARTIFACT_BYTES": "9000"}
    code, answer = send(tmp_path if files else tmp_path / "target", **settings)
    assert code == 2
    assert said in answer["error"]["message"]
