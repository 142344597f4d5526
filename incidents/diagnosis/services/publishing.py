"""An incident's `publish` plans: proposing them, and whether they may still run."""

from django.utils import timezone

from approvals import audit, plans
from approvals.actors import Actor
from approvals.errors import Conflict
from approvals.models import Effect, EffectState, Plan, PlanState
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.core.services.plan_kinds import PlanKind
from incidents.core.services.policy import current_policy
from incidents.diagnosis.plans import build_publish_proposal, fingerprint
from incidents.integrations.datahub.plans.contents import RemoveTag
from incidents.models import Incident
from incidents.models.incidents import WAITING


def propose_publication(actor: Actor, incident: Incident) -> Plan | None:
    """For a locked incident. Nothing is proposed when DataHub already shows what it should."""
    policy = current_policy()
    plans.supersede(actor, incident.key, "It no longer matches the incident.")
    proposal = build_publish_proposal(incident, history(incident))
    incident.targets = sorted({*incident.targets, *(change.target for change in proposal.effects)})
    incident.save(update_fields=["targets"])
    return plans.propose(actor, proposal, policy.approvals)


def history(incident: Incident) -> list[Effect]:
    """The effects that may have been written, oldest first.

    A tag's removal that was skipped because another incident needs the tag counts as done for this incident.
    """
    skipped = Effect.objects.filter(plan__subject=incident.key, type=RemoveTag.type, state=EffectState.SKIPPED)
    return sorted(
        [*plans.possibly_written(incident.key), *skipped], key=lambda effect: (effect.plan_id, effect.position)
    )


def has_current_plan(incident: Incident) -> bool:
    """Whether its latest plan, however that ended, was about what we believe now."""
    latest = Plan.objects.filter(subject=incident.key).order_by("pk").last()
    return latest is not None and latest.fingerprint == fingerprint(incident) and latest.state != "superseded"


def _objection(incident: Incident, plan: Plan) -> str | None:
    if fingerprint(incident) == plan.fingerprint:
        return None
    return "The incident has changed since this plan was made." if incident.is_active else "The incident was resolved."


def _propose_again(actor: Actor, incident: Incident, plan: Plan) -> Proposal:
    if incident.state in WAITING:
        error = Conflict("The incident is being diagnosed again.")
        raise audit.refuse(actor, "plan.retry", plan.key, error, topic=plan.topic)
    return build_publish_proposal(incident, history(incident))


def _finished(incident: Incident, plan: Plan) -> None:
    if plan.state == PlanState.APPLIED:
        incident.drift = [drift for drift in incident.drift if drift["subject"] != incident.key]
    incident.reconcile_at = incident.reconcile_at or timezone.now()
    incident.save(update_fields=["drift", "reconcile_at"])


PUBLISH_DIAGNOSIS = PlanKind(
    kind=Kind.PUBLISH,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    again=_propose_again,
    finished=_finished,
)
