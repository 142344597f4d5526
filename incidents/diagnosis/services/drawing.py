"""A worker's side of an illustration. The web process does not import it, as the detectors bring sqlglot."""

import msgspec

from approvals.canonical import storable
from approvals.leases import Lease
from incidents.diagnosis.services.illustrations import stored_picture
from incidents.models import DiagnosisRecord, Illustration
from lineage.core.snapshot import open_snapshot
from lineage.reports.illustration.drawing import illustrate
from lineage.reports.illustration.result import FORMAT
from lineage.signals.policy import DiagnosisPolicy


def draw_picture(lease: Lease) -> None:
    record = DiagnosisRecord.objects.select_related("incident__impact", "snapshot").get(pk=int(lease.key))
    if stored_picture(record.incident, record.pk):
        return
    impact = record.incident.impact if record.incident.diagnosis_id == record.pk else None
    snapshot = open_snapshot(bytes(record.snapshot.compressed))
    policy = msgspec.convert(record.policy, DiagnosisPolicy)
    picture = illustrate(snapshot, policy, record.value, impact.value if impact else None)
    result = {"format": FORMAT, "impact": impact.pk if impact else None, "picture": storable(picture)}
    with lease.finish():
        Illustration.objects.update_or_create(diagnosis=record, defaults={"result": result})
