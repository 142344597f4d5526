"""Plans of every kind: whether they may still run, what happens when they start and end, and retrying them."""

from typing import Any

from django.db.models import Model

from approvals import audit, plans
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Conflict
from approvals.models import Plan
from approvals.policy import Kind
from approvals.roles import Role
from incidents.core.services.plan_kinds import PlanKind
from incidents.core.services.policy import current_policy
from incidents.registry import PLAN_KINDS

KINDS = {(declared.subject_prefix, declared.kind.value): declared for declared in PLAN_KINDS}
RECALL_KINDS = [declared.kind for declared in PLAN_KINDS if declared.part_of_recall]
OWNER_TABLES: dict[str, type[Model]] = {declared.subject_prefix: declared.owner_table for declared in PLAN_KINDS}


@audit.atomic()
def retry_plan(actor: Actor, plan_id: int) -> Plan:
    """Proposes anew what a failed, rejected or expired plan left undone."""
    old_plan = Plan.objects.filter(pk=plan_id).first()
    require(actor, Role.RESPONDER, "plan.retry", f"plan:{plan_id}", topic=old_plan.topic if old_plan else "")
    owner = lock_subject(old_plan) if old_plan else None
    replacement = None
    if old_plan and owner and (old_plan.state in plans.RETRIABLE or old_plan.overdue):
        if reason := objection(old_plan):
            raise audit.refuse(actor, "plan.retry", old_plan.key, Conflict(reason), topic=old_plan.topic)
        replacement = _kind_of(old_plan).again(actor, owner, old_plan)
    return plans.retry(actor, plan_id, current_policy().approvals, replacement)


@audit.atomic()
def halt_recoveries() -> list[int]:
    """Fails the recovery plans of a restored database, before any worker runs. They are not safe to repeat."""
    halted = list(Plan.objects.filter(kind=Kind.RECOVER, state__in=plans.RUNNABLE).order_by("pk"))
    for plan in halted:
        plans.fail(plan, "The database was restored from a backup. Check what has run since, before retrying.")
        finished(plan)
    return [plan.pk for plan in halted]


def lock_subject(plan: Plan) -> Model | None:
    return _find_owner(plan, lock=True)


def has_owner(plan: Plan) -> bool:
    return _subject_prefix(plan) in OWNER_TABLES


def objection(plan: Plan) -> str | None:
    """Why the plan may no longer run, or None."""
    owner = _find_owner(plan)
    return _kind_of(plan).objection(owner, plan) if owner else "What it is about does not exist."


def started(plan: Plan) -> None:
    if owner := _find_owner(plan):
        _kind_of(plan).started(owner, plan)


def finished(plan: Plan) -> None:
    if owner := _find_owner(plan):
        _kind_of(plan).finished(owner, plan)


def find_kind(plan: Plan) -> PlanKind[Any] | None:
    return KINDS.get((_subject_prefix(plan), plan.kind))


def _kind_of(plan: Plan) -> PlanKind[Any]:
    return KINDS[_subject_prefix(plan), plan.kind]


def _subject_prefix(plan: Plan) -> str:
    return plan.subject.partition(":")[0]


def _find_owner(plan: Plan, *, lock: bool = False) -> Model | None:
    prefix, _, owner_id = plan.subject.partition("/")[0].partition(":")
    if prefix not in OWNER_TABLES or not owner_id.isdecimal():
        return None
    rows = OWNER_TABLES[prefix]._default_manager.filter(pk=owner_id)
    return (rows.select_for_update(no_key=True) if lock else rows).first()
