"""A baseline's plan: proposing it, and what its approval does."""

from django.utils import timezone

from approvals import audit, plans
from approvals.actors import Actor
from approvals.models import Effect, Plan
from approvals.policy import Kind
from incidents.core.services.jobs import fail, finish
from incidents.core.services.plan_kinds import PlanKind
from incidents.gate.events import GATE_ACCEPT
from incidents.gate.plans import AcceptBaseline, acceptance
from incidents.gate.services.in_force import baseline_for, lock_gate, relatives
from incidents.gate.services.notices import announce_plan
from incidents.gate.services.rechecks import recheck
from incidents.gate.services.verdicts import watch
from incidents.models.gate import GateBaseline, GatedModel
from incidents.models.jobs import Job
from incidents.policy import Policy, load_policy
from lineage.core.errors import InvalidInput, LineageError
from lineage.gate.result import BaselineResult

SYSTEM = Actor.system()


def propose_baseline(baseline: GateBaseline, result: BaselineResult, policy: Policy, *, unchanged: bool) -> None:
    """Proposes the baseline, unless it is the same as the one in force. The caller has locked its model."""
    assert baseline.model is not None
    if unchanged:
        plans.supersede(SYSTEM, baseline.model.subject("baseline"), "The model's upstream is as its baseline again.")
    elif plan := plans.propose(SYSTEM, acceptance(baseline, result), policy.approvals):
        baseline.plan = plan
        announce_plan(plan, baseline.model)
    finish(baseline, result)


def give_up(key: str, reason: str) -> None:
    if baseline := GateBaseline.objects.filter(pk=int(key), state=Job.State.RUNNING).first():
        fail(baseline, LineageError(reason))


@audit.atomic()
def accept(effect: Effect) -> None:
    content = AcceptBaseline.of(effect)
    lock_gate()
    baseline = GateBaseline.objects.get(pk=content.baseline, snapshot=content.snapshot)
    if baseline.accepted_at:
        return
    baseline.accepted_at = timezone.now()
    # This plan may be a retry of the one that was first proposed.
    baseline.plan = effect.plan
    baseline.save(update_fields=["accepted_at", "plan"])
    model = GatedModel.objects.select_for_update(no_key=True).get(urn=effect.target)
    try:
        watch(model, load_policy())
    except InvalidInput:
        # A mistake in the policy file must not hold up an approved plan.
        watch(model, Policy())
    model.save(update_fields=["due_at"])
    # The model may not have been watched, so a change while the plan waited may have gone unseen.
    recheck(relatives(model.urn, model.groups), "a baseline was accepted")
    after = {"model": model.urn, "snapshot": content.snapshot, "plan": effect.plan_id}
    audit.record(SYSTEM, GATE_ACCEPT, f"baseline:{baseline.pk}", topic=model.key, after=after)


def is_accepted(effect: Effect) -> bool:
    return GateBaseline.objects.filter(pk=AcceptBaseline.of(effect).baseline, accepted_at__isnull=False).exists()


def _objection(model: GatedModel, plan: Plan) -> str | None:
    """The approver saw the differences from the baseline that was in force then, so that must still be in force."""
    proposed = GateBaseline.objects.defer("result").get(pk=int(plan.fingerprint))
    current = baseline_for(model.urn, model.groups)
    if (current.pk if current else None) in (proposed.previous_id, proposed.pk):
        return None
    return "Another baseline was accepted since this one was taken. Propose a new one."


ACCEPT_BASELINE = PlanKind(
    kind=Kind.BASELINE,
    subject_prefix="gate",
    owner_table=GatedModel,
    objection=_objection,
)
