"""A model's `publish` plans: proposing them, and whether they still stand."""

from approvals import plans
from approvals.actors import Actor
from approvals.models import Plan, PlanState
from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.core.services.plan_kinds import PlanKind
from incidents.gate.plans import fingerprint, publication
from incidents.gate.services.standing import stale_models
from incidents.models.gate import GateCheck, GatedModel
from incidents.policy import Policy

SYSTEM = Actor.system()
OPEN = (PlanState.PENDING, PlanState.APPROVED, PlanState.RUNNING)


def propose_verdict(check: GateCheck, policy: Policy) -> Plan | None:
    """The plan that would show this verdict in DataHub, if one is needed. A rejected one is not put forward again."""
    assert check.model is not None
    mine = Plan.objects.filter(subject=check.model.key).order_by("pk")
    wanted = fingerprint(check.value)
    latest = mine.last()
    if latest and latest.fingerprint == wanted and not latest.overdue:
        if latest.state in OPEN:
            return latest
        if latest.state == PlanState.REJECTED:
            return None
    plans.supersede(SYSTEM, check.model.key, "The verdict has changed.")
    written = plans.possibly_written(check.model.key)
    # Nobody asked about this model or watches it, and DataHub shows nothing that needs correcting.
    if check.reason and not check.model.due_at and not written:
        return None
    shown = mine.filter(pk=written[-1].plan_id, state=PlanState.APPLIED, fingerprint=wanted) if written else None
    return None if shown else plans.propose(SYSTEM, publication(check, written), policy.approvals)


def withdraw_clearance(model: GatedModel) -> None:
    """A model that can no longer be judged is not put forward as cleared. The next verdict proposes it again."""
    if model.decided and model.decided.verdict != "block":
        plans.supersede(SYSTEM, model.key, "The gate can no longer judge the model.")


def _objection(model: GatedModel, plan: Plan) -> str | None:
    if model.decided is None or fingerprint(model.decided.value) != plan.fingerprint:
        return "The gate's verdict has changed since this plan was made."
    if model.decided.verdict != "block" and model.latest and model.latest.verdict == "error":
        return "The gate can no longer judge the model."
    if stale_models().filter(pk=model.pk).exists():
        return "An exemption has ended since this plan was made."
    return None


def _again(actor: Actor, model: GatedModel, plan: Plan) -> Proposal:
    assert model.decided is not None
    return publication(model.decided, plans.possibly_written(model.key))


PUBLISH_VERDICT = PlanKind(
    kind=Kind.PUBLISH,
    subject_prefix="gate",
    owner_table=GatedModel,
    objection=_objection,
    again=_again,
)
