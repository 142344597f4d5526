"""Asking to release holds without proof: one of them, or all of a mistaken recall."""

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
from approvals.work import enqueue
from incidents.models import Hold, HoldState, Incident, Recall, RecallState
from incidents.plans.effects import ReleaseHold, WithdrawRecall
from incidents.plans.recall import proposal
from incidents.policy import Policy
from incidents.services.incidents import locked
from incidents.services.policy import current_policy
from incidents.services.recalls import taken
from incidents.services.subjects import Subject
from incidents.services.tasks import FOLLOW_RECALL
from lineage.core.urns import name_of, names


@audit.atomic()
def ask_waiver(actor: Actor, hold_id: int, reason: str, *, repaired: bool = False) -> Plan:
    """With `repaired`, the asker vouches that the asset is clean, so that what is made from it can be proven."""
    hold = Hold.objects.select_related("recall__incident").filter(pk=hold_id).first()
    topic = hold.recall.incident.key if hold else ""
    require(actor, Role.RESPONDER, "hold.waive", f"hold:{hold_id}", topic=topic)
    if hold is None:
        raise NotFound(f"There is no hold {hold_id}.")
    if not reason.strip():
        raise Invalid("A waiver needs a reason.")
    incident = locked(hold.recall.incident_id)
    hold.refresh_from_db()
    if hold.state != HoldState.ACTIVE:
        raise audit.refuse(actor, "hold.waive", hold.key, Conflict(f"This hold is {hold.state}."), topic=topic)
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
        title=f"Release {name_of(hold.asset)} without proof",
        summary=f"{meaning} Reason: {reason.strip()}",
        effects=(ReleaseHold(incident=incident.pk, reason=reason.strip(), repaired=repaired).on(hold.asset),),
        ml=hold.is_ml,
    )
    plan = plans.propose(actor, wanted, current_policy().approvals)
    assert plan is not None
    return plan


@audit.atomic()
def ask_withdrawal(actor: Actor, incident_id: int, reason: str = "") -> Incident:
    """ML assets get a plan of their own, since only an ML approver may let those go."""
    recall = taken(actor, incident_id, "recall.withdraw", set(RecallState) - {RecallState.WITHDRAWN})
    if not recall.holds.filter(state=HoldState.ACTIVE).exists():
        raise audit.refuse(actor, "recall.withdraw", recall.incident.key, Conflict("This recall holds nothing."))
    if not reason.strip():
        raise Invalid("Withdrawing a recall needs a reason.")
    audit.record(actor, "recall.withdraw", recall.incident.key, after={"reason": reason})
    for wanted in _withdrawal(recall, reason.strip(), ()):
        plans.propose(actor, wanted, current_policy().approvals)
    return recall.incident


def refresh_withdrawal(recall: Recall, policy: Policy) -> None:
    """One that waits must list the holds placed since."""
    if plan := Plan.objects.filter(subject=recall.incident.subject("withdraw"), state__in=UNSTARTED).first():
        for wanted in _withdrawal(recall, WithdrawRecall.of(plan.effects.all()[0]).reason, plan.requesters):
            plans.propose(Actor.system(), wanted, policy.approvals)


def _withdrawal(recall: Recall, reason: str, askers: Sequence[int]) -> list[Proposal]:
    incident, active = recall.incident, list(recall.holds.filter(state=HoldState.ACTIVE).order_by("pk"))
    causes = [cause.asset for cause in recall.diagnosis.value.causes]
    release = ReleaseHold(incident=incident.pk, reason=reason)
    ml, rest = [hold for hold in active if hold.is_ml], [hold for hold in active if not hold.is_ml]
    withdraw = WithdrawRecall(incident=incident.pk, reason=reason).on(causes[0])
    common: dict[str, object] = {
        "summary": f"The recall is said to be a mistake: {reason}",
        "requesters": frozenset({*incident.requesters, *recall.requesters, *askers}),
    }
    return [
        proposal(
            recall,
            Kind.WAIVER,
            incident.subject("withdraw", "ml"),
            ml,
            title=f"Release the ML assets of the recall of {names(causes)}",
            effects=tuple(release.on(hold.asset) for hold in ml),
            ml=True,
            **common,
        ),
        proposal(
            recall,
            Kind.WAIVER,
            incident.subject("withdraw"),
            rest or active,
            title=f"Withdraw the recall of {names(causes)}",
            effects=(withdraw, *(release.on(hold.asset) for hold in rest)),
            **common,
        ),
    ]


def _objection(incident: Incident, plan: Plan) -> str | None:
    if plan.state == PlanState.RUNNING:
        return None
    released = plan.effects.filter(type=ReleaseHold.type).values("target")
    active = incident.recall.holds.filter(state=HoldState.ACTIVE)
    if plan.subject != incident.subject("withdraw"):
        return None if active.filter(asset__in=released).exists() else "It is no longer held."
    unlisted = any(not hold.is_ml for hold in active.exclude(asset__in=released))
    return "The recall has come to hold more. Ask to withdraw it again." if unlisted else None


def _finished(incident: Incident, plan: Plan) -> None:
    enqueue(FOLLOW_RECALL, "read", incident.pk)


SUBJECT = Subject(objection=_objection, finished=_finished)
