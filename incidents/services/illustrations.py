"""A diagnosis's graph and charts. Only a worker opens the snapshot, and only once someone has looked."""

import msgspec

from approvals.canonical import storable
from approvals.leases import Lease
from approvals.models import Work, WorkState
from approvals.work import enqueue
from incidents.models import DiagnosisRecord, Illustration, Incident
from incidents.services.tasks import ILLUSTRATE
from lineage.core.snapshot import open_snapshot
from lineage.reports.illustration.drawing import illustrate
from lineage.reports.illustration.result import FORMAT, Picture
from lineage.signals.policy import DiagnosisPolicy


def stored_picture(incident: Incident, record_id: int) -> Picture | None:
    """None unless it is up to date. An earlier diagnosis keeps the blast radius that it was drawn with."""
    stored = Illustration.objects.filter(diagnosis=record_id).values_list("result", flat=True).first()
    if stored is None or stored.get("format") != FORMAT:
        return None
    if record_id == incident.diagnosis_id and stored["impact"] != incident.impact_id:
        return None
    return msgspec.convert(stored["picture"], Picture)


def ask_for_picture(record_id: int, *, retry: bool) -> str:
    """Returns why the last attempt failed, if it did and is not to be repeated."""
    work = Work.objects.filter(task=ILLUSTRATE, key=str(record_id)).first()
    if work and work.state == WorkState.FAILED and not retry:
        return work.error or "The worker gave no reason."
    if work is None or work.state in (WorkState.DONE, WorkState.FAILED):
        enqueue(ILLUSTRATE, "read", record_id)
    return ""


def draw_picture(lease: Lease) -> None:
    record = DiagnosisRecord.objects.select_related("incident__impact", "snapshot").get(pk=int(lease.key))
    if stored_picture(record.incident, record.pk):
        return
    impact = record.incident.impact if record.incident.diagnosis_id == record.pk else None
    snapshot, policy = open_snapshot(bytes(record.snapshot.compressed)), msgspec.convert(record.policy, DiagnosisPolicy)
    picture = illustrate(snapshot, policy, record.value, impact.value if impact else None)
    result = {"format": FORMAT, "impact": impact.pk if impact else None, "picture": storable(picture)}
    with lease.finish():
        Illustration.objects.update_or_create(diagnosis=record, defaults={"result": result})
