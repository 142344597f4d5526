"""A used demo's database, as a release left it, opens in every later one. Never rewrite a dump; add another."""

import json
import os
from pathlib import Path

import psycopg
import pytest

from headwater.local.postgres import postgres_url
from tests.fixtures.environment import PASSWORD, POSTGRES_PORT
from tests.fixtures.stack import headwater

HERE = Path(__file__).parent
# Replays every incident and gate check, and opens every record through the API and the pages.
OPEN_ALL = """
import json
from django.test import Client
from approvals.models import Plan, User
from incidents.models import Incident
from incidents.models.gate import GateCheck
from incidents.models.trust import TrustGrade
from incidents.services.replay import replay, replay_check
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.get(username="auditor"), "django.contrib.auth.backends.ModelBackend")
incidents = list(Incident.objects.exclude(diagnosis=None).values_list("pk", flat=True))
paths = [f"{root}/incidents/{pk}/" for pk in incidents for root in ("", "/api/v1")]
paths += [f"/plans/{pk}/" for pk in Plan.objects.values_list("pk", flat=True)]
checks = list(GateCheck.objects.exclude(snapshot=None).exclude(baseline=None).values_list("pk", flat=True))
paths += [f"/gate/checks/{pk}/" for pk in checks]
grades = list(TrustGrade.objects.values_list("pk", flat=True))
paths += [f"/trust/{pk}/" for pk in grades[:3]]
replays = [one for pk in incidents for one in replay(pk)] + list(map(replay_check, checks))
lists = "alerts", "plans", "holds", "audit", "trust", "gate/checks", "gate/baselines"
paths += [f"/api/v1/{name}/" for name in lists]
print(json.dumps({
    "replayed": len(incidents),
    "gated and graded": bool(checks and grades),
    "differences": [text for one in replays for text in one.differences],
    "failed": [path for path in ("/", "/holds/", "/reports/", *paths) if client.get(path).status_code != 200],
}))
"""


@pytest.fixture
def empty_database(postgres_server):
    """Makes one on the test run's server, and gives its URL."""
    with psycopg.connect(postgres_url(POSTGRES_PORT.number, PASSWORD, "postgres"), autocommit=True) as server:

        def make():
            server.execute(f"CREATE DATABASE {(name := f'restored_{os.urandom(4).hex()}')}")
            return postgres_url(POSTGRES_PORT.number, PASSWORD, name)

        yield make


@pytest.mark.parametrize("dump", sorted(HERE.glob("*/*.dump")), ids=lambda path: path.stem)
def test_a_stored_database_migrates_replays_and_verifies(dump, empty_database, tmp_path):
    known = json.loads(dump.with_suffix(".json").read_text())
    settings = {
        "DATABASE_URL": empty_database(),
        "HEADWATER_AUDIT_KEY": known["audit_key"],
        "HEADWATER_SECRET_KEY": "s",
    }

    restored = headwater("restore", dump, "--head", known["head"], "--home", tmp_path, **settings)
    assert restored.returncode == 0 and known["head"] in restored.stdout, restored.stderr
    opened = headwater("manage", "shell", "-v0", "-c", OPEN_ALL, "--home", tmp_path, **settings)
    held = {"replayed": known["incidents"], "gated and graded": "gate" in dump.stem}
    assert json.loads(opened.stdout) == held | {"differences": [], "failed": []}, opened.stderr
