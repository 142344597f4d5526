"""A worker's side of an incident: read the catalog, diagnose, store, and propose."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from django.utils import timezone
from msgspec.structs import replace

from approvals.actors import Actor
from approvals.canonical import storable_text
from approvals.leases import Lease
from incidents.alerts.services.evidence import STANDING
from incidents.alerts.services.grouping import lock_grouping, merge_if_covered, revisit_downstream
from incidents.alerts.services.outages import begin_outage
from incidents.core.services.incidents import locked, move, request_diagnosis
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services.conclusions import adopt, store
from incidents.diagnosis.services.impact import attach, impact_of, reading_ahead
from incidents.diagnosis.services.memory import remembering
from incidents.diagnosis.services.publishing import has_current_plan, propose_publication
from incidents.diagnosis.tasks import DIAGNOSE
from incidents.models import Incident, State, StoredSnapshot
from incidents.models.incidents import WAITING
from lineage.core.complaints import Complaint
from lineage.core.errors import AssetUnknown, CatalogUnavailable, LineageError
from lineage.core.graph import Graph
from lineage.core.snapshot import Snapshot, open_snapshot
from lineage.core.times import millis
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.reader import Upstreams
from lineage.gateways.datahub.resolve import Resolved, resolve
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.impact.result import SEVERITIES, Impact
from lineage.impact.severity import severity
from lineage.signals.policy import DiagnosisPolicy

SYSTEM = Actor.system()
READ_AT_ONCE = 1000


def run_diagnosis(lease: Lease) -> None:
    """Raises CatalogUnavailable, which is worth another try. Any other refusal fails the incident at once."""
    with lease.commit():
        incident = locked(int(lease.key))
        if not incident.is_active:
            return
        if incident.state != State.DIAGNOSING:
            move(SYSTEM, incident, incident.begin)
    complaints = incident.complaints()
    subject = (incident.asset, incident.column.casefold())
    try:
        policy = current_policy()
        with remembering(policy, incident) as investigator:
            if handed := StoredSnapshot.objects.filter(pk=incident.handover).first():
                resolved = Resolved(incident.asset)
                snapshot = open_snapshot(bytes(handed.compressed))
            else:
                lease.report("Finding the asset in DataHub")
                resolved = resolve(investigator.catalog, incident.asset)
                snapshot = investigator.observe(resolved.urn, at=millis(timezone.now()), progress=lease.report)
            snapshot = replace(snapshot, complaint=complaints[subject])
            column = incident.column
            lease.report(f"Looking for the cause among {len(snapshot.assets):,} assets")
            with reading_ahead(investigator, incident.causes if handed else (), snapshot.at) as ahead:
                snapshot, diagnosis = investigator.conclude(snapshot, column, progress=lease.report)
                others = [] if diagnosis.causes else _also_firing(incident)
                if elsewhere := _still_broken(investigator, others, complaints):
                    snapshot, diagnosis, column = elsewhere
                    subject = (diagnosis.asset, column.casefold())
                impact = impact_of(investigator, diagnosis, lease.report, None if elsewhere else ahead)
    except CatalogUnavailable as error:
        Incident.objects.filter(pk=incident.pk, state=State.DIAGNOSING).update(error_code=error.code, error=str(error))
        raise
    except LineageError as error:
        with lease.finish():
            fail_diagnosis(lease.key, str(error), error.code)
        return
    with lease.finish():
        lock_grouping()
        current = locked(incident.pk)
        if current.round != incident.round or current.state != State.DIAGNOSING:
            return
        # An alert on another asset may have joined it meanwhile, and that asks for no diagnosis.
        if not diagnosis.causes and not set(_also_firing(current)) <= set(others):
            DIAGNOSE.enqueue(current.pk)
            return
        current.resolved_as = current.resolved_as or resolved.note
        current.handover = ""
        has_new_complaint = current.complaints().get(subject) != complaints.get(subject)
        current.column = column
        if elsewhere:
            # It is about another number now. The timeline keeps what was said of the first.
            current.complaint_json = None
        if not merge_if_covered(current, [cause.asset for cause in diagnosis.causes]):
            first = current.diagnosis is None
            _conclude(current, snapshot, policy.diagnosis, diagnosis, impact)
            if first:
                revisit_downstream(current)
            if has_new_complaint:
                request_diagnosis(SYSTEM, current)


def fail_diagnosis(key: str, reason: str, code: str = "") -> None:
    incident = locked(int(key))
    if incident.state not in WAITING:
        return
    if incident.state == State.OPEN:
        move(SYSTEM, incident, incident.begin)
    incident.error_code, incident.error = code or incident.error_code or "error", storable_text(reason)
    move(SYSTEM, incident, incident.fail, reason=reason)
    if incident.error_code == CatalogUnavailable.code:
        begin_outage(reason)


def _also_firing(incident: Incident) -> list[tuple[str, str]]:
    """The other assets and columns that its alerts still fire on, those that were its causes first."""
    previous = incident.diagnosis
    # A responder named a cause where none was found, and that word stands.
    if previous and previous.overrules and previous.round == incident.round and not previous.overrules.value.causes:
        return []
    others = STANDING.filter(incident=incident).exclude(urn="").exclude(urn=incident.asset, column=incident.column)
    return sorted(dict.fromkeys(others.values_list("urn", "column")), key=lambda one: one[0] not in incident.causes)


def _still_broken(
    investigator: Investigator,
    firing: Sequence[tuple[str, str]],
    complaints: Mapping[tuple[str, str], Complaint | None],
) -> tuple[Snapshot, Diagnosis, str] | None:
    """One asset's recovery says nothing of the others. Many are read at once, which costs little more than one."""
    for start in range(0, len(firing), READ_AT_ONCE):
        batch = firing[start : start + READ_AT_ONCE]
        urns = list(dict.fromkeys(urn for urn, _ in batch))
        read = Upstreams(
            investigator.catalog, urns, at=millis(timezone.now()), policy=investigator.policy.signals, related=True
        )
        for urn, column in batch:
            with suppress(AssetUnknown):
                snapshot = investigator.complete(read.snapshot(urn))
                snapshot = replace(snapshot, complaint=complaints.get((urn, column.casefold())))
                snapshot, diagnosis = investigator.conclude(snapshot, column)
                if diagnosis.causes:
                    return snapshot, diagnosis, column
    return None


def _conclude(
    incident: Incident, snapshot: Snapshot, policy: DiagnosisPolicy, diagnosis: Diagnosis, impact: Impact | None
) -> None:
    previous = incident.diagnosis
    asked = previous is None or previous.round != incident.round
    # Triage has usually stored this very one.
    if not StoredSnapshot.objects.filter(pk=diagnosis.snapshot).exists():
        stored = StoredSnapshot(diagnosis.snapshot, snapshot.compress())
        StoredSnapshot.objects.bulk_create([stored], ignore_conflicts=True)
    record = store(incident, diagnosis, policy)
    # A responder's word stands until someone asks again, or the facts change.
    if previous and previous.overrules and not asked and _blamed(previous.overrules.value) == _blamed(diagnosis):
        record = previous
    else:
        attach(incident, impact)
    root = next(asset for asset in snapshot.assets if asset.urn == snapshot.root)
    incident.owners = list(root.owners)
    incident.domains = list(root.domains)
    incident.severity = (
        incident.severity if incident.severity_set_by else _severity(snapshot, policy, record.value, impact)
    )
    adopt(SYSTEM, incident, record)
    # An alert that repeats must neither replace a plan under an approver's eyes nor revive a rejected one.
    if asked or not has_current_plan(incident):
        propose_publication(SYSTEM, incident)


def _severity(snapshot: Snapshot, policy: DiagnosisPolicy, diagnosis: Diagnosis, impact: Impact | None) -> str:
    """Of the worst-hit asset."""
    if diagnosis.verdict == "healthy":
        return "low"
    graph = Graph(snapshot)
    own = [severity(graph, graph.assets[urn], policy)[0] for urn in {snapshot.root, *_blamed(diagnosis)}]
    return min([*own, *(one.severity for one in (impact.assets if impact else ()))], key=SEVERITIES.index)


def _blamed(diagnosis: Diagnosis) -> set[str]:
    return {cause.asset for cause in diagnosis.causes}
