"""Telling a model's owners that its verdict has changed, or that a plan waits for approval."""

from approvals.models import Plan
from incidents.gate.events import GATE_NOTICE
from incidents.models.gate import GateCheck, GatedModel
from incidents.notifications.services.notices import Notice, give_notice
from lineage.core.urns import name_of, names
from lineage.gate.result import GateFinding, GateResult

MAX_FINDINGS_LISTED = 5
HEADLINES = {
    "block": "The deploy gate blocks {}",
    "warn": "The deploy gate warns about {}",
    "clear": "The deploy gate clears {} again",
    "error": "The deploy gate can no longer judge {}",
}


def announce_plan(plan: Plan, model: GatedModel) -> None:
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


def announce_verdict(check: GateCheck, model: GatedModel) -> None:
    result = check.value
    why = check.reason or f"{check.asked_by} asked"
    notice = Notice(
        title=HEADLINES[result.verdict].format(name_of(model.urn)),
        lines=(*_describe_result(result), f"It was checked because {why}."),
        path=f"/gate/checks/{check.pk}/",
        link="Open the report",
        owners=tuple(model.owners),
        domains=tuple(model.domains),
    )
    give_notice(GATE_NOTICE, f"check:{check.pk}", notice)


def _describe_result(result: GateResult) -> list[str]:
    findings = [finding for finding in result.findings if finding.action != "exempt"]
    lines = []
    if result.error or not findings:
        lines.append(result.summary)
    lines += [_describe_finding(finding) for finding in findings[:MAX_FINDINGS_LISTED]]
    if len(findings) > MAX_FINDINGS_LISTED:
        lines.append(f"and {len(findings) - MAX_FINDINGS_LISTED:,} more")
    return lines


def _describe_finding(finding: GateFinding) -> str:
    if finding.changed_by:
        return f"• {finding.summary} (changed by {name_of(finding.changed_by)})"
    if finding.owners:
        return f"• {finding.summary} (owner: {names(finding.owners)})"
    return f"• {finding.summary}"
