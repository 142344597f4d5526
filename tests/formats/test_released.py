"""What a release stored opens in every later one. The files are as a release wrote them: never rewrite one."""

import json
from pathlib import Path

import msgspec
import pytest

from approvals import chain
from approvals.models import AuditEntry
from lineage.core.snapshot import open_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.result import read_diagnosis
from lineage.impact.result import Impact
from lineage.signals.policy import DiagnosisPolicy

STORED = Path(__file__).parent / "v1"


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


def holds(new, old):
    """Fields may have been added since."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_snapshot_keeps_its_hash_and_still_gives_its_cause():
    snapshot = open_snapshot((STORED / "snapshot.zlib").read_bytes())
    diagnosis = stored("diagnosis.json")
    assert snapshot.digest() == diagnosis["snapshot"]
    (cause,) = diagnose(snapshot, DiagnosisPolicy(), diagnosis["column"]).causes
    assert cause.asset == diagnosis["causes"][0]["asset"]


def test_a_diagnosis_and_a_blast_radius_open_whole():
    diagnosis = stored("diagnosis.json")
    impact = stored("impact.json")
    assert holds(json.loads(msgspec.json.encode(read_diagnosis(diagnosis))), diagnosis)
    assert holds(json.loads(msgspec.json.encode(msgspec.convert(impact, Impact))), impact)


@pytest.mark.django_db
def test_an_audit_chain_still_verifies(settings):
    settings.HEADWATER_AUDIT_KEY = "a key for stored formats"
    AuditEntry.objects.bulk_create(AuditEntry(id=row["pk"], **row["fields"]) for row in stored("audit.json"))
    assert chain.verify(stored("audit.json")[-1]["fields"]["hash"]).outcome == "intact"
    assert AuditEntry.objects.count() == 3
