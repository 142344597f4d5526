"""A used demo's database, as a release left it, opens in every later one. Never rewrite a dump; add another."""

import json
import os
import re
from pathlib import Path

import psycopg
import pytest

from headwater.local.postgres import postgres_url
from lineage.diagnosis.result import RULES
from tests.fixtures.environment import PASSWORD, POSTGRES_PORT
from tests.fixtures.stack import headwater

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
# Replays every incident and gate check, and opens every record through the API and the pages.
OPEN_ALL = """
import json
import msgspec
from django.test import Client
from approvals.models import Plan, User
from incidents.models import Incident
from incidents.models.gate import GateCheck
from incidents.models.trust import TrustGrade
from incidents.diagnosis.services.replay import replay, replay_check
from incidents.models import DiagnosisRecord
from lineage.core.snapshot import open_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.overruling import overrule
from lineage.signals.policy import DiagnosisPolicy
def changed_conclusion(pk):
    record = DiagnosisRecord.objects.get(pk=pk)
    stored, snapshot = record.value, open_snapshot(bytes(record.snapshot.compressed))
    fresh = diagnose(snapshot, msgspec.convert(record.policy, DiagnosisPolicy), stored.column)
    fresh = overrule(snapshot, fresh, stored.overruled) if stored.overruled else fresh
    then, now = ([one.verdict, *((cause.asset, cause.kind) for cause in one.causes)] for one in (stored, fresh))
    return [then, now] if then != now else None
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.get(username="auditor"), "django.contrib.auth.backends.ModelBackend")
incidents = list(Incident.objects.exclude(diagnosis=None).values_list("pk", flat=True))
paths = [f"{root}/incidents/{pk}/" for pk in incidents for root in ("", "/api/v1")]
paths += [f"/plans/{pk}/" for pk in Plan.objects.values_list("pk", flat=True)]
checks = list(GateCheck.objects.exclude(snapshot=None).exclude(baseline=None).values_list("pk", flat=True))
paths += [f"/gate/checks/{pk}/" for pk in checks]
grades = list(TrustGrade.objects.values_list("pk", flat=True))
paths += [f"/trust/{pk}/" for pk in grades[:3]]
diagnoses = [one for pk in incidents for one in replay(pk)]
lists = "alerts", "plans", "holds", "audit", "trust", "gate/checks", "gate/baselines"
paths += [f"/api/v1/{name}/" for name in lists]
print(json.dumps({
    "replayed": len(incidents),
    "gated and graded": bool(checks and grades),
    "gate differences": [text for pk in checks for text in replay_check(pk).differences],
    "differences": [one.differences for one in diagnoses if one.differences],
    "changed conclusions": [change for one in diagnoses if (change := changed_conclusion(one.id))],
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
    assert restored.returncode == 0, restored.stderr
    assert known["head"] in restored.stdout, restored.stderr
    opened = headwater("manage", "shell", "-v0", "-c", OPEN_ALL, "--home", tmp_path, **settings)
    held = {"replayed": known["incidents"], "gated and graded": "gate" in dump.stem}
    found = json.loads(opened.stdout)
    # Later rules may word a diagnosis differently or be less sure of it, and a replay must then say why it differs.
    for differences in found.pop("differences"):
        assert re.fullmatch(rf"It was made under version \d+ of the rules; this is version {RULES}\.", differences[-1])
    # They name the same causes. Only `healthy` may be taken back, as it now needs more evidence.
    for change in found.pop("changed conclusions"):
        assert change == [["healthy"], ["inconclusive"]]
    assert found == held | {"gate differences": [], "failed": []}, opened.stderr
