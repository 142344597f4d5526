"""Computing a stored diagnosis again from its snapshot and policy."""

import msgspec

from approvals.canonical import storable
from approvals.errors import Conflict, NotFound
from incidents.models import DiagnosisRecord, Incident
from lineage.core.errors import InvalidInput
from lineage.core.snapshot import open_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.overruling import overrule
from lineage.diagnosis.result import RULES
from lineage.signals.policy import DiagnosisPolicy


class Replay(msgspec.Struct, frozen=True):
    diagnosis: int
    at: str
    verdict: str
    snapshot: str
    differences: tuple[str, ...]


def replay(incident_id: int) -> list[Replay]:
    """Every diagnosis that the incident has had, oldest first."""
    incident = Incident.objects.filter(pk=incident_id).first()
    if incident is None:
        raise NotFound(f"There is no incident {incident_id}.")
    records = incident.diagnoses.select_related("snapshot")
    if not records.exists():
        raise Conflict(f"Incident {incident_id} is {incident.state}, and has no diagnosis to replay.")
    return [
        Replay(record.pk, record.value.at, record.value.verdict, record.snapshot_id, tuple(_differences(record)))
        for record in records.iterator(chunk_size=10)
    ]


def _differences(record: DiagnosisRecord) -> list[str]:
    try:
        snapshot = open_snapshot(bytes(record.snapshot.compressed))
    except InvalidInput as error:
        return [str(error)]
    if snapshot.digest() != record.snapshot_id:
        return ["The stored snapshot no longer matches its hash."]
    stored = storable(record.value)
    computed = diagnose(snapshot, msgspec.convert(record.policy, DiagnosisPolicy), record.value.column)
    try:
        fresh = storable(overrule(snapshot, computed, record.value.overruled) if record.value.overruled else computed)
    except InvalidInput as error:
        return [str(error)]
    differing = [name for name in stored if name != "rules" and stored[name] != fresh[name]]
    found = [f"{name}: stored {_short(stored[name])}, now {_short(fresh[name])}" for name in differing]
    if found and record.value.rules != RULES:
        found.append(f"It was made under version {record.value.rules} of the rules; this is version {RULES}.")
    return found


def _short(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"
