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
from incidents.recalls.plans.tagging import closure, containment
from incidents.recalls.services.hold_changes import hold_again
from incidents.recalls.services.lifecycle import move, set_back
from incidents.recalls.tasks import FOLLOW_RECALL
from incidents.recovery.tasks import PLAN_RECOVERY

SYSTEM = Actor.system()
RETRY_AFTER = timedelta(minutes=15)
WAIT_FOR_FIGURES = timedelta(seconds=30)


def propose_tagging(recall: Recall, holds: Sequence[Hold], policy: Policy) -> None:
    """A round that finds nothing new must neither replace a plan under an approver's eyes nor revive a rejected one."""
    for kind in () if recall.state == RecallState.DETECTED else (Kind.CONTAIN, Kind.CLOSE):
        latest = Plan.objects.filter(subject=recall.incident.subject(kind)).order_by("pk").last()
        if latest and latest.state == PlanState.RUNNING:
            continue
        if kind == Kind.CONTAIN and latest is None and _awaits_figures(recall, holds):
            continue
        wanted = _wanted(recall, kind, holds)
        stands = latest and latest.state not in (PlanState.APPLIED, PlanState.SUPERSEDED)
        if not (latest and stands and latest.fingerprint == wanted.fingerprint):
            plans.propose(SYSTEM, wanted, policy.approvals)


def _awaits_figures(recall: Recall, holds: Sequence[Hold]) -> bool:
    """A plan's document is fixed once it is proposed, so the first waits a little to say how wrong each table is."""
    is_just_mapped = recall.state == RecallState.MAPPED and timezone.now() < recall.changed_at + WAIT_FOR_FIGURES
    is_unmeasured = any(hold.state == HoldState.ACTIVE and hold.harm is None for hold in holds)
    return is_just_mapped and is_unmeasured and any(cause.effect for cause in recall.diagnosis.value.causes)


def _wanted(recall: Recall, kind: str, holds: Sequence[Hold] | None = None) -> Proposal:
    holds = list(recall.holds.order_by("pk")) if holds is None else holds
    alike = Hold.objects.filter(asset__in=recall.holds.values("asset"))
    if kind == Kind.CONTAIN:
        marked = alike.filter(Q(state=HoldState.CLEARED) | Q(tagging=Tagging.UNSURE))
        return containment(recall, holds, set(marked.values_list("asset", flat=True)))
    return closure(recall, holds, set(alike.exclude(tagging=Tagging.NONE).values_list("asset", flat=True)))


def _objection(incident: Incident, plan: Plan) -> str | None:
    """Once it runs, each write asks for itself whether its asset is still held."""
    if plan.state == PlanState.RUNNING:
        return None
    wanted = _wanted(incident.recall, plan.kind)
    if plan.state in UNSTARTED:
        return None if wanted.fingerprint == plan.fingerprint else "The holds have changed since this plan was made."
    if wanted.effects:
        return None
    return (
        "Nothing is left to tag." if plan.kind == Kind.CONTAIN else "Nothing is released now. Verify the recall again."
    )


def _again(actor: Actor, incident: Incident, plan: Plan) -> Proposal:
    return _wanted(incident.recall, plan.kind)


def _holds(recall: Recall, plan: Plan) -> QuerySet[Hold]:
    return recall.holds.filter(asset__in=plan.effects.exclude(type=SaveDocument.type).values("target"))


def _contain_started(incident: Incident, plan: Plan) -> None:
    _holds(incident.recall, plan).filter(tagging=Tagging.NONE).update(tagging=Tagging.UNSURE)


def _contain_finished(incident: Incident, plan: Plan) -> None:
    recall = incident.recall
    if plan.state == PlanState.APPLIED:
        _holds(recall, plan).filter(tagging=Tagging.UNSURE).update(tagging=Tagging.TAGGED)
        _written(incident)
        if recall.state == RecallState.MAPPED:
            move(SYSTEM, recall, recall.contain)
        if not Plan.objects.filter(subject=incident.subject(Kind.RECOVER)).exists():
            PLAN_RECOVERY.enqueue(incident.pk)
    if plan.state != PlanState.FAILED and _wanted(recall, Kind.CONTAIN).effects + _wanted(recall, Kind.CLOSE).effects:
        FOLLOW_RECALL.enqueue(incident.pk)


def _close_finished(incident: Incident, plan: Plan) -> None:
    recall = incident.recall
    if plan.state == PlanState.APPLIED:
        # Those that it had no tag to remove from are done with too.
        recall.holds.filter(released_at__lte=plan.created_at).exclude(state=HoldState.ACTIVE).update(
            tagging=Tagging.UNTAGGED
        )
        causes = recall.holds.filter(is_cause=True).exclude(tagging=Tagging.UNTAGGED)
        if recall.state in SOURCES["closed"] and not causes.exists():
            move(SYSTEM, recall, recall.close)
    elif plan.effects.filter(attempts__gt=0).exists():
        _contain_again(recall, plan)
        return
    if _wanted(recall, Kind.CLOSE).effects:
        FOLLOW_RECALL.enqueue(incident.pk)


def _contain_again(recall: Recall, plan: Plan) -> None:
    """DataHub may still show the tags, so the holds must say the same. The next verification finds the proof again."""
    cleared = list(_holds(recall, plan).filter(state=HoldState.CLEARED))
    if not cleared or recall.state == RecallState.WITHDRAWN:
        return
    retagged = all(effect.done for effect in plan.effects.filter(fallback=True))
    for hold in cleared:
        hold.tagging = Tagging.TAGGED if retagged else Tagging.UNSURE
    recall.due_at = timezone.now() + RETRY_AFTER
    set_back(recall, "close_failed", f"Plan {plan.pk} failed, so its assets are held again. {plan.reason}")
    hold_again(
        recall, cleared, "It was proven clean, but could not be untagged. Once DataHub takes writes, verify again."
    )


def _written(incident: Incident) -> None:
    incident.drift = [one for one in incident.drift if one["subject"] == incident.key]
    incident.reconcile_at = incident.reconcile_at or timezone.now()
    incident.save(update_fields=["drift", "reconcile_at"])


CONTAIN = PlanKind(
    kind=Kind.CONTAIN,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    again=_again,
    started=_contain_started,
    finished=_contain_finished,
    part_of_recall=True,
)
CLOSE = PlanKind(
    kind=Kind.CLOSE,
    subject_prefix="incident",
    owner_table=Incident,
    objection=_objection,
    again=_again,
    finished=_close_finished,
    part_of_recall=True,
)
