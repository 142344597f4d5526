"""Telling a model's owners that a baseline or an exemption waits for approval."""

from approvals.models import Plan
from incidents.gate.events import GATE_NOTICE
from incidents.models.gate import GatedModel
from incidents.notifications.services.notices import Notice, give_notice


def announce(plan: Plan, model: GatedModel) -> None:
    roles = " and ".join(f"{count} {role}" for role, count in plan.terms.approvers.items())
    notice = Notice(
        title=f"Approval needed: {plan.title}",
        lines=(plan.summary, f"It waits for {roles}."),
        path=f"/plans/{plan.pk}/",
        link="Open the plan",
        owners=tuple(model.owners),
        domains=tuple(model.domains),
    )
    give_notice(GATE_NOTICE, plan.key, notice)
