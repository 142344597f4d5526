"""A worker's side of a fix: draft it, try it, store it, and propose its pull request."""

from typing import TYPE_CHECKING

from django.db.models import Q
from msgspec.structs import replace

from approvals import audit, plans
from approvals.actors import Actor
from approvals.canonical import storable
from approvals.leases import Lease
from approvals.models import Effect, EffectState, Plan, PlanState
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.alerts.services.storms import yield_to_downpour
from incidents.assistants import services as assistants_services
from incidents.core.services.incidents import locked
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services.memory import remembering
from incidents.fixes.events import INCIDENT_DRAFT_FIX
from incidents.fixes.plans import pull_request
from incidents.models import DiagnosisRecord, FixRecord, Incident
from incidents.policy import Policy
from lineage.core.snapshot import open_snapshot
from lineage.fixes.faults import AGAIN
from lineage.fixes.result import Fix

if TYPE_CHECKING:
    from lineage.gateways.fixes.drafting import Draft

SYSTEM = Actor.system()
OUTDATED = "It no longer matches the incident's fix."


def run_draft(lease: Lease) -> None:
    """Raises CatalogUnavailable, which is worth another try."""
    incident = Incident.objects.get(pk=int(lease.key))
    record = incident.diagnosis
    if record is None or not _is_current(incident, record):
        return
    yield_to_downpour(incident.created_at)
    # Slow to load, which is part of what a downpour is spared.
    from lineage.gateways.fixes.drafting import draft_fix

    policy = current_policy()
    with remembering(policy) as investigator:
        draft = draft_fix(investigator, open_snapshot(bytes(record.snapshot.compressed)), record.value)
    with lease.finish():
        incident = locked(incident.pk)
        if not _is_current(incident, record):
            return
        asked = _was_asked(incident, record)
        standing = incident.fix.value if incident.fix else None
        # A second run for the same findings must not discard a model's answer, and so have it asked again.
        if standing and (standing.model or standing.model_note) and not (asked or draft.fix.is_proposable):
            return
        _adopt(incident, record, draft, policy, asked=asked)
        if not draft.fix.is_proposable:
            assistants_services.ask(incident)


def lacks_fix(incident: Incident) -> bool:
    """Whether history yielded none to propose, and a language model has not had its turn."""
    drafted = incident.fix
    if drafted is None or not _is_current(incident, drafted.diagnosis):
        return False
    return not (drafted.value.is_proposable or drafted.value.model_note)


def adopt_rewrite(incident: Incident, replaced: FixRecord, draft: "Draft") -> None:
    """For a locked incident, unless it has had another fix in the meantime."""
    if incident.fix_id == replaced.pk and lacks_fix(incident):
        asked = incident.fixes.filter(diagnosis__round=incident.round).count() == 1
        _adopt(incident, replaced.diagnosis, draft, current_policy(), asked=asked)


def fail_rewrite(incident: Incident, reason: str) -> None:
    if incident.fix and lacks_fix(incident):
        note = f"No fix came from the language model. {reason}"
        _store(incident, incident.fix.diagnosis, replace(incident.fix.value, model_note=note))


def _adopt(incident: Incident, record: DiagnosisRecord, draft: "Draft", policy: Policy, *, asked: bool) -> None:
    fix = draft.fix
    proposal = None
    if fix.is_proposable and draft.repository and (draft.repository.github or draft.repository.remote):
        cause = next(one for one in record.value.causes if one.asset == fix.asset)
        proposal = pull_request(incident, cause, fix, draft.edits, draft.repository)
    if proposal and (sent := _already_sent(proposal)):
        where = sent.result.get("url") or f"the branch {fix.branch} of {sent.target}"
        step = f"Plan {sent.plan_id} has already sent this very change, so no other is proposed. See {where}"
        fix = replace(fix, next_steps=(step, *fix.next_steps))
        proposal = None
    # An alert that repeats must neither replace a plan under an approver's eyes nor revive a rejected one.
    same = Plan.objects.filter(subject=incident.subject("fix"), fingerprint=fix.branch).order_by("pk").last()
    if proposal is None:
        plans.supersede(SYSTEM, incident.subject("fix"), OUTDATED)
    elif asked or same is None or same.state == PlanState.SUPERSEDED:
        plans.propose(SYSTEM, proposal, policy.approvals)
    elif Plan.objects.filter(subject=same.subject, pk__gt=same.pk).exists():
        plans.supersede(SYSTEM, same.subject, OUTDATED)
    _store(incident, record, fix)


def fail_draft(key: str, reason: str) -> None:
    """A draft that stands for the same causes is not replaced by a failure."""
    incident = locked(int(key))
    record = incident.diagnosis
    if record is None or not _is_current(incident, record):
        return
    if incident.fix and incident.fix.value.asset in incident.causes and not _was_asked(incident, record):
        return
    cause = record.value.causes[0]
    summary = f"No fix could be drafted. {reason}"
    plans.supersede(SYSTEM, incident.subject("fix"), OUTDATED)
    fix = Fix(asset=cause.asset, column=cause.column, outcome="no_diff", summary=summary, next_steps=(AGAIN,))
    _store(incident, record, fix)


def _is_current(incident: Incident, record: DiagnosisRecord) -> bool:
    """A repeated alert's diagnosis of the same causes does not outdate a draft that is under way."""
    causes = [cause.asset for cause in record.value.causes]
    return incident.is_active and incident.round == record.round and bool(causes) and causes == incident.causes


def _was_asked(incident: Incident, record: DiagnosisRecord) -> bool:
    return not incident.fixes.filter(diagnosis__round=record.round).exists()


def _already_sent(proposal: Proposal) -> Effect | None:
    """By any incident: several often share a cause."""
    alike = Effect.objects.filter(
        plan__kind=Kind.PULL_REQUEST, plan__fingerprint=proposal.fingerprint, target=proposal.effects[0].target
    )
    return alike.filter(Q(state=EffectState.APPLIED) | Q(plan__state=PlanState.RUNNING)).order_by("pk").last()


def _store(incident: Incident, record: DiagnosisRecord, fix: Fix) -> None:
    incident.fix = FixRecord.objects.create(incident=incident, diagnosis=record, result=storable(fix))
    incident.save(update_fields=["fix"])
    facts = {name: getattr(fix, name) for name in ("asset", "outcome", "summary", "branch")}
    facts |= {name: said for name in ("model", "model_note") if (said := getattr(fix, name))}
    audit.record(SYSTEM, INCIDENT_DRAFT_FIX, incident.key, after=facts)
