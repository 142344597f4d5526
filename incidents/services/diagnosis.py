"""A worker's side of an incident: read the catalog, diagnose, store, and propose."""

import msgspec
from django.utils import timezone

from approvals.actors import Actor
from approvals.canonical import storable, storable_text
from approvals.leases import Lease
from approvals.work import enqueue
from incidents.models import DiagnosisRecord, Incident, State, StoredSnapshot
from incidents.models.incidents import WAITING
from incidents.services.alerts import reports
from incidents.services.incidents import locked, move
from incidents.services.policy import current_policy
from incidents.services.publishing import has_current_plan, propose_publication
from incidents.services.tasks import READ_CONTEXT
from lineage.core.errors import CatalogUnavailable, LineageError
from lineage.core.snapshot import Snapshot
from lineage.core.times import millis
from lineage.diagnosis.engine import diagnose
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.reader import read_upstream
from lineage.gateways.datahub.resolve import resolve
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.signals.policy import DiagnosisPolicy

SYSTEM = Actor.system()


def run_diagnosis(lease: Lease) -> None:
    """Raises CatalogUnavailable, which is worth another try. Any other refusal fails the incident at once."""
    with lease.commit():
        incident = locked(int(lease.key))
        if not incident.is_active:
            return
        if incident.state != State.DIAGNOSING:
            move(SYSTEM, incident, incident.begin)
    try:
        policy = current_policy()
        with Catalog(CatalogSettings.for_reading(), policy.limits) as catalog:
            resolved = resolve(catalog, incident.asset)
            snapshot = read_upstream(catalog, resolved.urn, at=millis(timezone.now()))
    except CatalogUnavailable as error:
        Incident.objects.filter(pk=incident.pk, state=State.DIAGNOSING).update(error_code=error.code, error=str(error))
        raise
    except LineageError as error:
        with lease.finish():
            fail_diagnosis(lease.key, str(error), error.code)
        return
    snapshot = snapshot.reporting(reports(incident, snapshot.root))
    diagnosis = diagnose(snapshot, policy.diagnosis, incident.column or None)
    with lease.finish():
        current = locked(incident.pk)
        if current.round == incident.round and current.state == State.DIAGNOSING:
            current.resolved_as = current.resolved_as or resolved.note
            _conclude(current, snapshot, policy.diagnosis, diagnosis)


def fail_diagnosis(key: str, reason: str, code: str = "") -> None:
    incident = locked(int(key))
    if incident.state not in WAITING:
        return
    if incident.state == State.OPEN:
        move(SYSTEM, incident, incident.begin)
    incident.error_code, incident.error = code or incident.error_code or "error", storable_text(reason)
    move(SYSTEM, incident, incident.fail, reason=reason)


def _conclude(incident: Incident, snapshot: Snapshot, policy: DiagnosisPolicy, diagnosis: Diagnosis) -> None:
    asked = incident.diagnosis is None or incident.diagnosis.round != incident.round
    StoredSnapshot.objects.bulk_create([StoredSnapshot(diagnosis.snapshot, snapshot.compress())], ignore_conflicts=True)
    incident.diagnosis = DiagnosisRecord.objects.create(
        incident=incident,
        round=incident.round,
        snapshot_id=diagnosis.snapshot,
        policy=msgspec.to_builtins(policy),
        result=storable(diagnosis),
    )
    incident.asset, incident.summary = diagnosis.asset, storable_text(diagnosis.summary)
    causes = [cause.asset for cause in diagnosis.causes]
    if causes != incident.causes:
        incident.causes, incident.context = causes, []
    if causes and not incident.context:
        enqueue(READ_CONTEXT, "read", incident.pk)
    transition = {"cause_found": incident.find_cause, "healthy": incident.find_healthy}.get(diagnosis.verdict)
    move(
        SYSTEM,
        incident,
        transition or incident.find_nothing,
        summary=diagnosis.summary,
        causes=causes,
        snapshot=diagnosis.snapshot,
    )
    # An alert that repeats must neither replace a plan under an approver's eyes nor revive a rejected one.
    if asked or not has_current_plan(incident):
        propose_publication(SYSTEM, incident)
