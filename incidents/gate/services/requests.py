"""Requests to the gate: check a model, take its baseline, or retire it. A worker runs the first two in `jobs`."""

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.plans import supersede
from approvals.roles import Role
from approvals.rows import get_or_not_found
from incidents.core.services.jobs import save_new_job
from incidents.gate.events import GATE_BASELINE, GATE_CHECK, GATE_RETIRE
from incidents.gate.services.in_force import lock_gate
from incidents.gate.tasks import CHECK_GATE, TAKE_BASELINE
from incidents.models.gate import GateBaseline, GateCheck, GatedModel

REQUESTER_ROLES = (Role.RESPONDER, Role.ML_APPROVER)


@audit.atomic()
def ask_check(actor: Actor, model: str) -> GateCheck:
    require(actor, REQUESTER_ROLES, GATE_CHECK, "gate")
    check = save_new_job(GateCheck(), actor, model)
    CHECK_GATE.enqueue(check.pk)
    audit.record(actor, GATE_CHECK, f"check:{check.pk}", topic="gate", after={"model": check.given})
    return check


@audit.atomic()
def ask_baseline(actor: Actor, model: str) -> GateBaseline:
    require(actor, REQUESTER_ROLES, GATE_BASELINE, "gate")
    baseline = save_new_job(GateBaseline(), actor, model)
    TAKE_BASELINE.enqueue(baseline.pk)
    audit.record(actor, GATE_BASELINE, f"baseline:{baseline.pk}", topic="gate", after={"model": baseline.given})
    return baseline


@audit.atomic()
def retire(actor: Actor, model_id: int) -> GatedModel:
    """Stops automatic checks of the model, and those by `--all`, until someone checks it by name.

    Its baseline stays.
    """
    require(actor, Role.ML_APPROVER, GATE_RETIRE, f"gate:{model_id}")
    lock_gate()
    model = get_or_not_found(GatedModel.objects.select_for_update(no_key=True), model_id, "model")
    if model.due_at:
        model.due_at = None
        model.save(update_fields=["due_at"])
        supersede(actor, model.key, "The model was retired.")
        audit.record(actor, GATE_RETIRE, model.key, after={"model": model.urn})
    return model
