import json
import subprocess
import sys

from celery import current_app
from django.db import connection

from headwater.local.installation import Installation, credentials
from headwater.workers import QUEUES
from tests.fixtures.environment import ROOT
from tests.fixtures.stack import user_environment

AS_A_TEST_SUBPROCESS = """
import json, os, tests.settings
from headwater.environment import prepare_environment
from incidents.policy import load_policy
prepare_environment()
load_policy()
print(json.dumps([dict(os.environ), tests.settings.DATABASES["default"]["HOST"]]))
"""


def test_a_developer_s_settings_reach_neither_tests_nor_their_subprocesses(tmp_path):
    (tmp_path / ".env").write_text("DATAHUB_GMS_URL=http://production\nSLACK_BOT_TOKEN=production\n")
    (tmp_path / "headwater.yaml").write_text("not: a policy\n")
    environment = user_environment(DATABASE_URL="postgresql://production/x", DATAHUB_SDL_DIR="sdl", PYTHONPATH=ROOT)

    output = subprocess.check_output([sys.executable, "-c", AS_A_TEST_SUBPROCESS], cwd=tmp_path, env=environment)

    seen, database = json.loads(output)
    assert not any(seen.get(name) for name in ("DATAHUB_GMS_URL", "SLACK_BOT_TOKEN", "DATABASE_URL"))
    assert database == "127.0.0.1"
    assert (seen["DATAHUB_SDL_DIR"], seen["DATAHUB_TELEMETRY_ENABLED"]) == ("sdl", "false")


def test_each_credential_reaches_only_the_worker_that_writes_with_it(tmp_path, monkeypatch):
    step = {"name": "fix", "assets": ["*"], "command": {"arguments": ["true"], "env": ["LOADER_PASSWORD", "PATH"]}}
    (tmp_path / "policy.yaml").write_text(json.dumps({"recovery": {"steps": [step]}}))
    monkeypatch.setenv("HEADWATER_CONFIG", str(tmp_path / "policy.yaml"))
    names = ("DATAHUB_WRITE_TOKEN", "GITHUB_TOKEN", "LOADER_PASSWORD")
    for name in names:
        monkeypatch.setenv(name, "secret")
    service = Installation(None, None, None, None).python_service
    services = [service("web"), *(service(queue, granted=credentials(queue)) for queue in QUEUES)]

    holders = {name: [each.name for each in services if each.environment[name]] for name in names}

    assert holders == dict(zip(names, (["write", "recovery"], ["write"], ["recovery"]), strict=True))
    assert all(each.environment["PATH"] for each in services)


def test_the_database_and_celery_use_this_run_s_servers(db, broker, postgres_server):
    current_app.send_task("anything", queue="read")

    assert broker.llen("read") == 1
    assert f":{connection.settings_dict['PORT']}/" in postgres_server.url
