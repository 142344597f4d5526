"""Asking to let some of a check's findings pass until a date, what its approval does, and ending it early."""

from collections.abc import Collection
from datetime import datetime

from django.utils import timezone

from approvals import audit, plans
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Conflict, Invalid
from approvals.models import Effect, Plan
from approvals.policy import Kind
from approvals.roles import Role
from approvals.rows import existing
from incidents.core.services.plan_kinds import PlanKind
from incidents.core.services.policy import current_policy
from incidents.gate.events import GATE_END_EXEMPTION, GATE_EXEMPT
from incidents.gate.plans import ExemptFinding, exemption
from incidents.gate.services.announcing import announce
from incidents.gate.services.asking import ASKERS
from incidents.gate.services.following import recheck
from incidents.gate.services.standing import exemptions_for, lock_gate, relatives
from incidents.models.gate import GateCheck, GatedModel, GateExemption
from lineage.core.times import iso, millis, moment, parse_time, span

SYSTEM = Actor.system()


@audit.atomic()
def ask_exemption(actor: Actor, check_id: int, findings: Collection[str], until: datetime, reason: str) -> Plan:
    require(actor, ASKERS, GATE_EXEMPT, f"check:{check_id}", topic="gate")
    check = existing(GateCheck.objects.all(), check_id, "gate check")
    if check.model is None or check.result is None:
        raise audit.refuse(actor, GATE_EXEMPT, f"check:{check_id}", Conflict(f"This check is {check.state}."))
    found = {finding.id: finding for finding in check.value.findings}
    if not findings:
        raise Invalid("Name the findings to exempt.")
    if unknown := sorted(set(findings) - found.keys()):
        listed = ", ".join(list(found)[:20]) or "none"
        raise Invalid(f"This check has no finding {unknown[0]}. It has: {listed}.")
    if not reason.strip():
        raise Invalid("An exemption needs a reason.")
    lock_gate()
    policy = current_policy()
    now = timezone.now()
    if not now < until <= now + policy.gate.longest_exemption:
        longest = span(millis(policy.gate.longest_exemption))
        raise Invalid(f"An exemption must end in the future, and within {longest} (gate.longest_exemption).")
    chosen = [finding for key, finding in found.items() if key in findings]
    plan = plans.propose(actor, exemption(check.model, chosen, millis(until), reason.strip()), policy.approvals)
    assert plan is not None
    announce(plan, check.model)
    return plan


@audit.atomic()
def exempt(effect: Effect) -> None:
    lock_gate()
    content = ExemptFinding.of(effect)
    model = GatedModel.objects.get(urn=effect.target)
    facts = {"summary": content.summary, "reason": content.reason, "until": moment(parse_time(content.until))}
    if GateExemption.objects.get_or_create({**facts, "model": model}, plan=effect.plan, finding=content.finding)[1]:
        audit.record(SYSTEM, GATE_EXEMPT, effect.plan.key, topic=model.key, after=content)


@audit.atomic()
def end_exemption(actor: Actor, exemption_id: int, reason: str) -> GateExemption:
    """Its finding counts again at once, so any other exemption of that finding in the group ends with it.

    This only makes the gate stricter, and needs no plan.
    """
    subject = f"exemption:{exemption_id}"
    require(actor, Role.ML_APPROVER, GATE_END_EXEMPTION, subject, topic="gate")
    if not reason.strip():
        raise Invalid("Ending an exemption needs a reason.")
    lock_gate()
    named = existing(GateExemption.objects.select_related("model"), exemption_id, "exemption")
    model = named.model
    now = timezone.now()
    if named.until <= now:
        raise audit.refuse(actor, GATE_END_EXEMPTION, subject, Conflict("This exemption has already ended."))
    for ending in exemptions_for(model.urn, model.groups).filter(finding=named.finding).select_related("model"):
        before = {"until": iso(millis(ending.until))}
        ending.until = now
        ending.save(update_fields=["until"])
        after = {"finding": ending.finding, "summary": ending.summary, "plan": ending.plan_id, "reason": reason.strip()}
        audit.record(
            actor, GATE_END_EXEMPTION, f"exemption:{ending.pk}", topic=ending.model.key, before=before, after=after
        )
    # The sweep checks the unwatched versions, a few at a time.
    recheck(relatives(model.urn, model.groups), "an exemption was ended")
    named.refresh_from_db()
    return named


def is_exempt(effect: Effect) -> bool:
    return GateExemption.objects.filter(plan=effect.plan, finding=ExemptFinding.of(effect).finding).exists()


def _objection(model: GatedModel, plan: Plan) -> str | None:
    return "The exemption would already have ended." if int(plan.fingerprint) <= millis(timezone.now()) else None


def _finished(model: GatedModel, plan: Plan) -> None:
    if GateExemption.objects.filter(plan=plan).exists():
        recheck(relatives(model.urn, model.groups), "an exemption was approved")


EXEMPT_FINDINGS = PlanKind(
    kind=Kind.WAIVER,
    subject_prefix="gate",
    owner_table=GatedModel,
    objection=_objection,
    finished=_finished,
    prompts_retry=False,
)
