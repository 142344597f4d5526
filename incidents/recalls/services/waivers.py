"""Asking to release holds without proof: a single hold, or all the holds of a mistaken recall."""

from collections.abc import Sequence

from approvals import audit, plans
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Conflict, Invalid, NotFound
from approvals.models import Plan, PlanState
from approvals.models.plans import UNSTARTED
from approvals.plans import Proposal
from approvals.policy import Kind
from approvals.roles import Role
from incidents.core.services.incidents import lock_incident
from incidents.core.services.plan_kinds import PlanKind
from incidents.core.services.policy import current_policy
from incidents.models import BLOCKING, Hold, Incident, Recall, RecallState
from incidents.models.titles import display_name, display_names
from incidents.policy import Policy
from incidents.recalls.events import HOLD_WAIVE, RECALL_WITHDRAW
from incidents.recalls.plans.tagging import proposal
from incidents.recalls.plans.waivers import ReleaseHold, WithdrawRecall
from incidents.recalls.services import partial_maps
from incidents.recalls.services.lifecycle import lock_recall_for
from incidents.recalls.tasks import FOLLOW_RECALL


@audit.atomic()
def ask_waiver(actor: Actor, hold_id: int, reason: str, *, repaired: bool = False) -> Plan:
    """With `repaired`, the asker vouches that the asset is clean, so that what is made from it can be proven."""
    hold = Hold.objects.select_related("recall__incident").filter(pk=hold_id).first()
    topic = hold.recall.incident.key if hold else ""
    require(actor, Role.RESPONDER, HOLD_WAIVE, f"hold:{hold_id}", topic=topic)
    if hold is None:
        raise NotFound(f"There is no hold {hold_id}.")
    if not reason.strip():
        raise Invalid("A waiver needs a reason.")
    incident = lock_incident(hold.recall.incident_id)
    hold.refresh_from_db()
    if not hold.blocks:
        raise audit.refuse(actor, HOLD_WAIVE, hold.key, Conflict(f"This hold is {hold.state}."), topic=topic)
    meaning = (
        "It is taken as repaired, so what is made from it from now on can be proven clean."
        if repaired
        else "What is made from it stays held."
    )
    wanted = proposal(
        incident.recall,
        Kind.WAIVER,
        incident.subject(Kind.WAIVER, hold.pk),
        [hold],
        title=f"Release {display_name(hold.asset)} without proof",
        summary=f"{meaning} Reason: {reason.strip()}",
        effects=(ReleaseHold(incident=incident.pk, reason=reason.strip(), repaired=repaired).on(hold.asset),),
        ml=hold.is_ml,
    )
    plan = plans.propose(actor, wanted, current_policy().approvals)
    assert plan is not None
    return plan


@audit.atomic()
def ask_withdrawal(actor: Actor, incident_id: int, reason: str = "") -> Incident:
    """Only an ML approver may release ML assets, so they get their own plan once the recall is withdrawn."""
    recall = lock_recall_for(actor, incident_id, RECALL_WITHDRAW, set(RecallState) - {RecallState.WITHDRAWN})
    if not _blocking_holds(recall):
        raise audit.refuse(actor, RECALL_WITHDRAW, recall.incident.key, Conflict("This recall holds nothing."))
    if not reason.strip():
        raise Invalid("Withdrawing a recall needs a reason.")
    audit.record(actor, RECALL_WITHDRAW, recall.incident.key, after={"reason": reason})
    plans.propose(actor, _withdrawal_proposal(recall, reason.strip(), ()), current_policy().approvals)
    return recall.incident


def refresh_withdrawal(recall: Recall, policy: Policy) -> None:
    """Proposes a waiting withdrawal again, so that it lists the holds that were placed since."""
    if plan := Plan.objects.filter(subject=recall.incident.subject("withdraw"), state__in=UNSTARTED).first():
        wanted = _withdrawal_proposal(recall, _reason_of(plan), plan.requesters)
        plans.propose(Actor.system(), wanted, policy.approvals)


def _blocking_holds(recall: Recall) -> list[Hold]:
    return list(recall.holds.filter(state__in=BLOCKING).order_by("pk"))


def _reason_of(withdrawal: Plan) -> str:
    return WithdrawRecall.of(withdrawal.effects.all()[0]).reason


def _withdrawal_proposal(recall: Recall, reason: str, askers: Sequence[int]) -> Proposal:
    incident = recall.incident
    held = _blocking_holds(recall)
    causes = [cause.asset for cause in recall.diagnosis.value.causes]
    non_ml = [hold for hold in held if not hold.is_ml]
    withdraw = WithdrawRecall(incident=incident.pk, reason=reason).on(causes[0])
    release = ReleaseHold(incident=incident.pk, reason=reason)
    summary = f"The recall is said to be a mistake: {reason}"
    if len(non_ml) < len(held):
        summary = f"Its ML assets stay held until an ML approver approves the plan that follows. {summary}"
    return proposal(
        recall,
        Kind.WAIVER,
        incident.subject("withdraw"),
        non_ml or held,
        title=f"Withdraw the recall of {display_names(causes)}",
        summary=summary,
        effects=(withdraw, *(release.on(hold.asset) for hold in non_ml)),
        requesters=frozenset({*incident.requesters, *recall.requesters, *askers}),
    )


def _ml_release(recall: Recall, withdrawal: Plan) -> Proposal:
    held = [hold for hold in _blocking_holds(recall) if hold.is_ml]
    causes = [cause.asset for cause in recall.diagnosis.value.causes]
    release = ReleaseHold(incident=recall.incident_id, reason=_reason_of(withdrawal))
    return proposal(
        recall,
        Kind.WAIVER,
        recall.incident.subject("withdraw", "ml"),
        held,
        title=f"Release the ML assets of the recall of {display_names(causes)}",
        summary=f"The recall was withdrawn as a mistake: {release.reason}",
        effects=tuple(release.on(hold.asset) for hold in held),
        requesters=frozenset(withdrawal.requesters),
        ml=True,
    )


def _objection(incident: Incident, plan: Plan) -> str | None:
    if plan.state == PlanState.RUNNING:
        return None
    if plan.subject == incident.subject(partial_maps.PLAN):
        return partial_maps.objection(incident.recall, plan)
    # Earlier releases proposed the ML plan together with the withdrawal, and one of those may still be waiting.
    if plan.subject == incident.subject("withdraw", "ml") and incident.recall.state != RecallState.WITHDRAWN:
        return "The recall has not been withdrawn."
    released = plan.effects.filter(type=ReleaseHold.type).values("target")
    held = incident.recall.holds.filter(state__in=BLOCKING)
    if plan.subject != incident.subject("withdraw"):
        return None if held.filter(asset__in=released).exists() else "It is no longer held."
    has_unlisted_holds = any(not hold.is_ml for hold in held.exclude(asset__in=released))
    return "The recall has come to hold more. Ask to withdraw it again." if has_unlisted_holds else None


def _finished(incident: Incident, plan: Plan) -> None:
    if plan.subject == incident.subject("withdraw") and incident.recall.state == RecallState.WITHDRAWN:
        plans.propose(Actor.system(), _ml_release(incident.recall, plan), current_policy().approvals)
    FOLLOW_RECALL.enqueue(incident.pk)


WAIVER = PlanKind(
    kind=Kind.WAIVER,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    finished=_finished,
    part_of_recall=True,
    prompts_retry=False,
)
