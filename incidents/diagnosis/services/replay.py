"""Computing a stored verdict again from its snapshot and policy."""

import msgspec
from msgspec.structs import replace

from approvals.canonical import storable
from approvals.errors import Conflict
from approvals.rows import get_or_not_found
from incidents.models import DiagnosisRecord, Incident, StoredSnapshot
from incidents.models.gate import GateCheck
from lineage.core.errors import InvalidInput
from lineage.core.snapshot import Snapshot, open_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.overruling import overrule
from lineage.diagnosis.result import RULES
from lineage.gate.engine import judge, without_baseline
from lineage.gate.policy import Terms
from lineage.gate.result import RULES as GATE_RULES
from lineage.signals.policy import DiagnosisPolicy


class Replay(msgspec.Struct, frozen=True):
    id: int
    at: str
    verdict: str
    snapshot: str
    differences: tuple[str, ...]


def replay(incident_id: int) -> list[Replay]:
    """Every diagnosis that the incident has had and whose snapshot is kept, oldest first."""
    incident = get_or_not_found(Incident.objects.all(), incident_id, "incident")
    records = incident.diagnoses.select_related("snapshot")
    if not records.exists():
        raise Conflict(f"Incident {incident_id} is {incident.state}, and has no diagnosis to replay.")
    records = records.exclude(snapshot__compressed=b"")
    if not records.exists():
        raise Conflict(f"The snapshots of incident {incident_id} were pruned (limits.keep_snapshots).")
    return [
        Replay(record.pk, record.value.at, record.value.verdict, record.snapshot_id, tuple(_replay_diagnosis(record)))
        for record in records.iterator(chunk_size=10)
    ]


def replay_check(check_id: int) -> Replay:
    """The other models on a path are looked up after the verdict, and are not compared."""
    check = get_or_not_found(GateCheck.objects.all(), check_id, "gate check")
    if not check.snapshot:
        raise Conflict(f"Gate check {check_id} compared nothing, so there is nothing to replay.")
    if not check.snapshot.compressed:
        raise Conflict(f"The snapshot of gate check {check_id} was pruned (limits.keep_snapshots).")
    findings = tuple(replace(finding, other_models=()) for finding in check.value.findings)
    try:
        snapshot = _open_verified(check.snapshot)
        terms = msgspec.convert(check.terms, Terms)
        if check.baseline and check.baseline.snapshot:
            fresh = judge(_open_verified(check.baseline.snapshot), snapshot, terms)
        else:
            fresh = without_baseline(snapshot, terms)
        differences = _compare(replace(check.value, findings=findings), fresh)
        if differences and check.value.rules != GATE_RULES:
            note = f"It was made under version {check.value.rules} of the gate's rules; this is version {GATE_RULES}."
            differences.append(note)
    except InvalidInput as error:
        differences = [str(error)]
    return Replay(check.pk, check.value.at, check.value.verdict, check.snapshot.digest, tuple(differences))


def _replay_diagnosis(record: DiagnosisRecord) -> list[str]:
    """How the result differs from the stored one."""
    try:
        snapshot = _open_verified(record.snapshot)
        computed = diagnose(snapshot, msgspec.convert(record.policy, DiagnosisPolicy), record.value.column)
        fresh = overrule(snapshot, computed, record.value.overruled) if record.value.overruled else computed
    except InvalidInput as error:
        return [str(error)]
    differences = _compare(record.value, fresh)
    if differences and record.value.rules != RULES:
        differences.append(f"It was made under version {record.value.rules} of the rules; this is version {RULES}.")
    return differences


def _open_verified(stored: StoredSnapshot) -> Snapshot:
    snapshot = open_snapshot(bytes(stored.compressed))
    if snapshot.digest() != stored.digest:
        raise InvalidInput("The stored snapshot no longer matches its hash.")
    return snapshot


def _compare(result: object, recomputed: object) -> list[str]:
    stored = storable(result)
    fresh = storable(recomputed)
    differing = [name for name in stored if name not in ("rules", "cost") and stored[name] != fresh[name]]
    return [f"{name}: stored {_abbreviate(stored[name])}, now {_abbreviate(fresh[name])}" for name in differing]


def _abbreviate(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"
