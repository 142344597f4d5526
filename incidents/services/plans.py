"""An incident's plans of every kind: whether they still stand, what their start and end mean, and retrying them."""

from approvals import audit, plans
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Conflict
from approvals.models import Plan
from approvals.policy import Kind
from approvals.roles import Role
from incidents.models import Incident
from incidents.models.incidents import incident_id
from incidents.services import fixes, publishing, recovering, rollbacks, tagging, waivers
from incidents.services.policy import current_policy
from incidents.services.subjects import Subject

SUBJECTS: dict[str, Subject] = {
    Kind.PUBLISH: publishing.SUBJECT,
    Kind.CONTAIN: tagging.CONTAIN,
    Kind.CLOSE: tagging.CLOSE,
    Kind.RECOVER: recovering.SUBJECT,
    Kind.WAIVER: waivers.SUBJECT,
    Kind.ROLLBACK: rollbacks.SUBJECT,
    Kind.PULL_REQUEST: fixes.SUBJECT,
}


@audit.atomic()
def retry_plan(actor: Actor, plan_id: int) -> Plan:
    """Proposes anew what a failed, rejected or expired plan left undone."""
    old = Plan.objects.filter(pk=plan_id).first()
    require(actor, Role.RESPONDER, "plan.retry", f"plan:{plan_id}", topic=old.topic if old else "")
    incident = lock_subject(old) if old else None
    fresh = None
    if old and incident and (old.state in plans.RETRIABLE or old.overdue):
        if why := objection(old):
            raise audit.refuse(actor, "plan.retry", old.key, Conflict(why), topic=old.topic)
        fresh = SUBJECTS[old.kind].again(actor, incident, old)
    return plans.retry(actor, plan_id, current_policy().approvals, fresh)


def lock_subject(plan: Plan) -> Incident | None:
    return Incident.objects.select_for_update(no_key=True).filter(pk=incident_id(plan.subject) or 0).first()


def objection(plan: Plan) -> str | None:
    incident = _incident(plan)
    return SUBJECTS[plan.kind].objection(incident, plan) if incident else "Its incident does not exist."


def started(plan: Plan) -> None:
    if incident := _incident(plan):
        SUBJECTS[plan.kind].started(incident, plan)


def finished(plan: Plan) -> None:
    if incident := _incident(plan):
        SUBJECTS[plan.kind].finished(incident, plan)


def _incident(plan: Plan) -> Incident | None:
    return Incident.objects.filter(pk=incident_id(plan.subject) or 0).first()
