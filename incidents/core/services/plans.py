"""Plans of every kind: whether they still stand, what their start and end mean, and retrying them."""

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
    old = Plan.objects.filter(pk=plan_id).first()
    require(actor, Role.RESPONDER, "plan.retry", f"plan:{plan_id}", topic=old.topic if old else "")
    owner = lock_subject(old) if old else None
    fresh = None
    if old and owner and (old.state in plans.RETRIABLE or old.overdue):
        if why := objection(old):
            raise audit.refuse(actor, "plan.retry", old.key, Conflict(why), topic=old.topic)
        fresh = _kind_of(old).again(actor, owner, old)
    return plans.retry(actor, plan_id, current_policy().approvals, fresh)


@audit.atomic()
def halt_recoveries() -> list[int]:
    """In a restored database, before any worker runs. Unlike other writes, a recovery's are not safe to repeat."""
    halted = list(Plan.objects.filter(kind=Kind.RECOVER, state__in=plans.RUNNABLE).order_by("pk"))
    for plan in halted:
        plans.fail(plan, "The database was restored from a backup. Check what has run since, before retrying.")
        finished(plan)
    return [plan.pk for plan in halted]


def lock_subject(plan: Plan) -> Model | None:
    return _owner(plan, lock=True)


def has_owner(plan: Plan) -> bool:
    return _subject_prefix(plan) in OWNER_TABLES


def objection(plan: Plan) -> str | None:
    owner = _owner(plan)
    return _kind_of(plan).objection(owner, plan) if owner else "What it is about does not exist."


def started(plan: Plan) -> None:
    if owner := _owner(plan):
        _kind_of(plan).started(owner, plan)


def finished(plan: Plan) -> None:
    if owner := _owner(plan):
        _kind_of(plan).finished(owner, plan)


def find_kind(plan: Plan) -> PlanKind[Any] | None:
    return KINDS.get((_subject_prefix(plan), plan.kind))


def _kind_of(plan: Plan) -> PlanKind[Any]:
    return KINDS[_subject_prefix(plan), plan.kind]


def _subject_prefix(plan: Plan) -> str:
    return plan.subject.partition(":")[0]


def _owner(plan: Plan, *, lock: bool = False) -> Model | None:
    name, _, number = plan.subject.partition("/")[0].partition(":")
    if name not in OWNER_TABLES or not number.isdecimal():
        return None
    rows = OWNER_TABLES[name]._default_manager.filter(pk=number)
    return (rows.select_for_update(no_key=True) if lock else rows).first()
