"""A recall's `contain` and `close` plans: when they are proposed, and what their end means."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import plans
from approvals.actors import Actor
from approvals.models import Plan, PlanState
from approvals.models.plans import UNSTARTED
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.core.services.plan_kinds import PlanKind
from incidents.integrations.datahub.plans.contents import SaveDocument
from incidents.models import Hold, HoldState, Incident, Recall, RecallState, Tagging
from incidents.models.recalls import SOURCES
from incidents.policy import Policy
from incidents.recalls.plans.tagging import close_proposal, contain_proposal
from incidents.recalls.services.hold_changes import hold_again
from incidents.recalls.services.lifecycle import move, set_back
from incidents.recalls.tasks import FOLLOW_RECALL
from incidents.recovery.tasks import PLAN_RECOVERY

SYSTEM = Actor.system()
RETRY_CLOSE_AFTER = timedelta(minutes=15)
WAIT_FOR_FIGURES = timedelta(seconds=30)


def propose_tagging(recall: Recall, holds: Sequence[Hold], policy: Policy) -> None:
    """Proposes the `contain` and `close` plans that the holds call for."""
    if recall.state == RecallState.DETECTED:
        return
    for kind in (Kind.CONTAIN, Kind.CLOSE):
        latest = Plan.objects.filter(subject=recall.incident.subject(kind)).order_by("pk").last()
        if latest and latest.state == PlanState.RUNNING:
            continue
        if kind == Kind.CONTAIN and latest is None and _awaits_figures(recall, holds):
            continue
        wanted = _build_proposal(recall, kind, holds)
        if not _is_already_proposed(wanted, latest):
            plans.propose(SYSTEM, wanted, policy.approvals)


def _is_already_proposed(wanted: Proposal, latest: Plan | None) -> bool:
    """A round that finds nothing new must not replace a plan that is being reviewed, or repeat a rejected one."""
    if latest is None or latest.state in (PlanState.APPLIED, PlanState.SUPERSEDED):
        return False
    return latest.fingerprint == wanted.fingerprint


def _awaits_figures(recall: Recall, holds: Sequence[Hold]) -> bool:
    """A plan's document cannot change once it is proposed, so the first plan waits briefly for the harm figures."""
    is_just_mapped = recall.state == RecallState.MAPPED and timezone.now() < recall.changed_at + WAIT_FOR_FIGURES
    is_unmeasured = any(hold.state == HoldState.ACTIVE and hold.harm is None for hold in holds)
    return is_just_mapped and is_unmeasured and any(cause.effect for cause in recall.diagnosis.value.causes)


def _build_proposal(recall: Recall, kind: str, holds: Sequence[Hold] | None = None) -> Proposal:
    holds = list(recall.holds.order_by("pk")) if holds is None else holds
    in_any_recall = Hold.objects.filter(asset__in=recall.holds.values("asset"))
    if kind == Kind.CONTAIN:
        maybe_cleared = in_any_recall.filter(Q(state=HoldState.CLEARED) | Q(tagging=Tagging.UNSURE))
        return contain_proposal(recall, holds, set(maybe_cleared.values_list("asset", flat=True)))
    return close_proposal(
        recall, holds, set(in_any_recall.exclude(tagging=Tagging.NONE).values_list("asset", flat=True))
    )


def _objection(incident: Incident, plan: Plan) -> str | None:
    """A running plan gets no objection, since each write checks that its asset is still held."""
    if plan.state == PlanState.RUNNING:
        return None
    wanted = _build_proposal(incident.recall, plan.kind)
    if plan.state in UNSTARTED:
        return None if wanted.fingerprint == plan.fingerprint else "The holds have changed since this plan was made."
    if wanted.effects:
        return None
    if plan.kind == Kind.CONTAIN:
        return "Nothing is left to tag."
    return "Nothing is released now. Verify the recall again."


def _propose_again(actor: Actor, incident: Incident, plan: Plan) -> Proposal:
    return _build_proposal(incident.recall, plan.kind)


def _holds_in_plan(recall: Recall, plan: Plan) -> QuerySet[Hold]:
    return recall.holds.filter(asset__in=plan.effects.exclude(type=SaveDocument.type).values("target"))


def _contain_started(incident: Incident, plan: Plan) -> None:
    _holds_in_plan(incident.recall, plan).filter(tagging=Tagging.NONE).update(tagging=Tagging.UNSURE)


def _contain_finished(incident: Incident, plan: Plan) -> None:
    recall = incident.recall
    if plan.state == PlanState.APPLIED:
        _holds_in_plan(recall, plan).filter(tagging=Tagging.UNSURE).update(tagging=Tagging.TAGGED)
        _forget_recall_drift(incident)
        if recall.state == RecallState.MAPPED:
            move(SYSTEM, recall, recall.contain)
        if not Plan.objects.filter(subject=incident.subject(Kind.RECOVER)).exists():
            PLAN_RECOVERY.enqueue(incident.pk)
    if plan.state == PlanState.FAILED:
        return
    if any(_build_proposal(recall, kind).effects for kind in (Kind.CONTAIN, Kind.CLOSE)):
        FOLLOW_RECALL.enqueue(incident.pk)


def _close_finished(incident: Incident, plan: Plan) -> None:
    recall = incident.recall
    if plan.state == PlanState.APPLIED:
        # This includes the released holds that had no tag to remove.
        released = recall.holds.filter(released_at__lte=plan.created_at).exclude(state=HoldState.ACTIVE)
        released.update(tagging=Tagging.UNTAGGED)
        open_causes = recall.holds.filter(is_cause=True).exclude(tagging=Tagging.UNTAGGED)
        if recall.state in SOURCES["closed"] and not open_causes.exists():
            move(SYSTEM, recall, recall.close)
    elif plan.effects.filter(attempts__gt=0).exists():
        _contain_again(recall, plan)
        return
    if _build_proposal(recall, Kind.CLOSE).effects:
        FOLLOW_RECALL.enqueue(incident.pk)


def _contain_again(recall: Recall, plan: Plan) -> None:
    """After a failed close DataHub may still show the tags, so the assets are held again to match.

    The next round finds their proof again.
    """
    cleared = list(_holds_in_plan(recall, plan).filter(state=HoldState.CLEARED))
    if not cleared or recall.state == RecallState.WITHDRAWN:
        return
    retagged = all(effect.done for effect in plan.effects.filter(fallback=True))
    for hold in cleared:
        hold.tagging = Tagging.TAGGED if retagged else Tagging.UNSURE
    recall.due_at = timezone.now() + RETRY_CLOSE_AFTER
    set_back(recall, "close_failed", f"Plan {plan.pk} failed, so its assets are held again. {plan.reason}")
    hold_again(
        recall, cleared, "It was proven clean, but could not be untagged. Once DataHub takes writes, verify again."
    )


def _forget_recall_drift(incident: Incident) -> None:
    """The recall's marks were just written, so only the drift of the incident's own marks remains."""
    incident.drift = [entry for entry in incident.drift if entry["subject"] == incident.key]
    incident.reconcile_at = incident.reconcile_at or timezone.now()
    incident.save(update_fields=["drift", "reconcile_at"])


CONTAIN = PlanKind(
    kind=Kind.CONTAIN,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    again=_propose_again,
    started=_contain_started,
    finished=_contain_finished,
    part_of_recall=True,
)
CLOSE = PlanKind(
    kind=Kind.CLOSE,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    again=_propose_again,
    finished=_close_finished,
    part_of_recall=True,
)
