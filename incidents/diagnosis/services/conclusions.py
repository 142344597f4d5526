"""Making a diagnosis an incident's current one, whether a worker computed it or a responder overruled one."""

from collections.abc import Sequence

import msgspec
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import storable, storable_text
from approvals.errors import Conflict, Invalid
from approvals.plans import supersede
from incidents.assistants.services import reuse_or_request_prose
from incidents.core.services.incidents import change_state, lock_for_responder
from incidents.diagnosis.events import INCIDENT_OVERRULE
from incidents.diagnosis.services.publishing import propose_publication
from incidents.diagnosis.tasks import MAP_IMPACT, READ_CONTEXT
from incidents.fixes.tasks import DRAFT_FIX
from incidents.models import DiagnosisRecord, Incident, State
from lineage.core.snapshot import open_snapshot
from lineage.core.times import iso, millis, moment, parse_time
from lineage.diagnosis import overruling
from lineage.diagnosis.result import Cause, Choice, Diagnosis, Overruling
from lineage.gateways.datahub.search.spellings import spellings


def set_current_diagnosis(actor: Actor, incident: Incident, record: DiagnosisRecord) -> None:
    """Makes the record the incident's current diagnosis. The incident must be locked, and being diagnosed."""
    diagnosis = record.value
    _update_fix(actor, incident, record)
    incident.diagnosis = record
    incident.asset = diagnosis.asset
    incident.summary = storable_text(diagnosis.summary)
    causes = [cause.asset for cause in diagnosis.causes]
    if causes != incident.causes:
        incident.causes = causes
        incident.context = []
    if causes:
        _copy_cause_details(incident, diagnosis.causes)
        if not incident.context:
            READ_CONTEXT.enqueue(incident.pk)
    transitions = {"cause_found": incident.find_cause, "healthy": incident.find_healthy}
    transition = transitions.get(diagnosis.verdict, incident.find_nothing)
    change_state(actor, incident, transition, summary=diagnosis.summary, causes=causes, snapshot=diagnosis.snapshot)
    reuse_or_request_prose(incident)


def _update_fix(actor: Actor, incident: Incident, record: DiagnosisRecord) -> None:
    """Drops a fix that was drafted for other causes, and asks for a new one unless this round has one."""
    diagnosis = record.value
    drafted_for = incident.fix.diagnosis if incident.fix else None
    causes_changed = drafted_for is not None and _findings(drafted_for.value) != _findings(diagnosis)
    if not diagnosis.causes or causes_changed:
        incident.fix = None
        supersede(actor, incident.subject("fix"), "The incident no longer has that cause.")
    has_current_fix = incident.fix and drafted_for and drafted_for.round == record.round
    if diagnosis.causes and not has_current_fix:
        DRAFT_FIX.enqueue(incident.pk)


def _copy_cause_details(incident: Incident, causes: Sequence[Cause]) -> None:
    """The incident keeps its own owners and domains if its causes have none."""
    incident.owners = sorted({owner for cause in causes for owner in cause.owners}) or incident.owners
    incident.domains = sorted({domain for cause in causes for domain in cause.domains}) or incident.domains
    incident.onset = moment(min(parse_time(cause.onset) for cause in causes))
    incident.reached = sorted({urn for cause in causes for urn in cause.path})


def _findings(diagnosis: Diagnosis) -> set[tuple[object, ...]]:
    return {(cause.asset, cause.kind, cause.column) for cause in diagnosis.causes}


def store(
    incident: Incident, diagnosis: Diagnosis, policy: object, overrules: DiagnosisRecord | None = None
) -> DiagnosisRecord:
    return DiagnosisRecord.objects.create(
        incident=incident,
        round=incident.round,
        snapshot_id=diagnosis.snapshot,
        policy=msgspec.to_builtins(policy),
        result=storable(diagnosis),
        overrules=overrules,
    )


@audit.atomic()
def overrule(actor: Actor, incident_id: int, choices: Sequence[Choice], reason: str) -> Incident:
    """Each choice's asset may be any name of one in the diagnosis's snapshot. Both versions are kept."""
    incident = lock_for_responder(actor, incident_id, INCIDENT_OVERRULE, active=True)
    if incident.diagnosis is None or incident.state not in (State.DIAGNOSED, State.HEALTHY, State.INCONCLUSIVE):
        error = Conflict(f"This incident is {incident.state}. Only a finished diagnosis can be overruled.")
        raise audit.refuse(actor, INCIDENT_OVERRULE, incident.key, error)
    if not choices or not reason.strip():
        raise Invalid("Name the cause, and give your reason.")
    computed = incident.diagnosis.overrules or incident.diagnosis
    snapshot = open_snapshot(bytes(computed.snapshot.compressed))
    causes = tuple(
        msgspec.structs.replace(choice, asset=overruling.choose(snapshot, spellings(choice.asset)))
        for choice in choices
    )
    decision = Overruling(
        actor.name, storable_text(reason.strip()), iso(millis(timezone.now())), str(incident.pk), causes
    )
    diagnosis = overruling.overrule(snapshot, computed.value, decision)
    incident.round += 1
    requesters = set(incident.requesters)
    if actor.user:
        requesters.add(actor.user.pk)
    incident.requesters = sorted(requesters)
    before = {"causes": incident.causes}
    audit.record(
        actor, INCIDENT_OVERRULE, incident.key, before=before, after={"causes": causes, "reason": decision.reason}
    )
    incident.impact = None
    MAP_IMPACT.enqueue(incident.pk)
    incident.begin()
    incident.save()
    set_current_diagnosis(actor, incident, store(incident, diagnosis, computed.policy, computed))
    propose_publication(actor, incident)
    return incident
