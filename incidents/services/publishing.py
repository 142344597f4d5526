"""An incident's plans: proposing them, retrying them, and whether they still stand."""

from approvals import audit, plans
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Conflict
from approvals.models import Effect, EffectState, Plan
from approvals.roles import Role
from incidents.models import Incident
from incidents.models.incidents import ACTIVE, WAITING, incident_id
from incidents.plans.effects import AddTag, RemoveTag
from incidents.plans.publish import fingerprint, publication
from incidents.services.policy import current_policy


def propose_publication(actor: Actor, incident: Incident) -> Plan | None:
    """For a locked incident. Nothing is proposed when DataHub already shows what it should."""
    policy = current_policy()
    plans.supersede(actor, incident.key, "It no longer matches the incident.")
    proposal = publication(incident, _history(incident))
    incident.targets = sorted({*incident.targets, *(change.target for change in proposal.effects)})
    incident.save(update_fields=["targets"])
    return plans.propose(actor, proposal, policy.approvals)


def _history(incident: Incident) -> list[Effect]:
    """A removal that was skipped for another incident's sake still ends this one's claim on the tag."""
    skipped = Effect.objects.filter(plan__subject=incident.key, type=RemoveTag.type, state=EffectState.SKIPPED)
    return sorted([*plans.possibly_written(incident.key), *skipped], key=lambda one: (one.plan_id, one.position))


def has_current_plan(incident: Incident) -> bool:
    """Whether its latest plan, however that ended, was about what we believe now."""
    latest = Plan.objects.filter(subject=incident.key).order_by("pk").last()
    return latest is not None and latest.fingerprint == fingerprint(incident) and latest.state != "superseded"


@audit.atomic()
def retry_plan(actor: Actor, plan_id: int) -> Plan:
    """Proposes anew what a failed, rejected or expired plan left undone."""
    old = Plan.objects.filter(pk=plan_id).first()
    require(actor, Role.RESPONDER, "plan.retry", f"plan:{plan_id}", topic=old.topic if old else "")
    incident = lock_subject(old) if old else None
    fresh = None
    if old and incident:
        why = "The incident is being diagnosed again." if incident.state in WAITING else objection(old)
        if why and old.state in plans.RETRIABLE:
            raise audit.refuse(actor, "plan.retry", old.key, Conflict(why), topic=old.topic)
        fresh = publication(incident, _history(incident))
    return plans.retry(actor, plan_id, current_policy().approvals, fresh)


def lock_subject(plan: Plan) -> Incident | None:
    return Incident.objects.select_for_update(no_key=True).filter(pk=incident_id(plan.subject) or 0).first()


def objection(plan: Plan) -> str | None:
    incident = Incident.objects.filter(pk=incident_id(plan.subject) or 0).first()
    if incident is None:
        return "Its incident does not exist."
    if fingerprint(incident) == plan.fingerprint:
        return None
    return "The incident has changed since this plan was made." if incident.is_active else "The incident was resolved."


def other_claim(plan: Plan, asset: str, tag: str) -> Incident | None:
    """Another incident that still needs the tag on this asset."""
    others = Incident.objects.filter(state__in=ACTIVE, targets__contains=[asset]).exclude(
        pk=incident_id(plan.subject) or 0
    )
    for other in others:
        effects = _history(other)
        on_tag = [effect for effect in effects if effect.target == asset and effect.content.get("tag") == tag]
        if on_tag and on_tag[-1].type == AddTag.type:
            return other
    return None
