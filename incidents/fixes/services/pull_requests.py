"""Whether a pull request's plan may still run. It is apart from drafting because the web process imports it."""

from approvals.models import Plan
from approvals.policy import Kind
from incidents.core.services.plan_kinds import PlanKind
from incidents.models import Incident


def objection(incident: Incident, plan: Plan) -> str | None:
    if not incident.is_active:
        return "The incident was resolved."
    if incident.fix is None or incident.fix.value.branch != plan.fingerprint or not incident.fix.value.is_proposable:
        return "The incident's fix has been drafted anew since this plan was made."
    if incident.fix.value.asset not in incident.causes:
        return "What this would fix is no longer a cause of the incident."
    return None


PULL_REQUEST = PlanKind(
    kind=Kind.PULL_REQUEST,
    subject_prefix="incident",
    owner_table=Incident,
    objection=objection,
)
