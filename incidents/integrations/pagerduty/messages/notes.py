"""What is noted on a page: each distinct finding, and each plan that can be decided there."""

from collections.abc import Sequence

from approvals.models import Plan, PlanState
from approvals.policy import Kind
from incidents.integrations.pagerduty.services.pages import leave_note
from incidents.models import Incident
from incidents.models.incidents import CONCLUDED
from incidents.models.pagerduty import Page, PageNote
from incidents.models.titles import display_name
from incidents.notifications.messages import address, finding, findings, one_line, waiting_plan
from incidents.notifications.services.routing import is_news
from incidents.policy.pagerduty import PagerDutyPolicy

MAX_EFFECTS = 5


def note_finding(policy: PagerDutyPolicy, incident: Incident, pages: Sequence[Page]) -> None:
    if not pages or incident.state not in CONCLUDED or not is_news(incident):
        return
    about = finding(incident)
    text = "\n".join([*findings(incident), f"Evidence: {address('incidents', incident.pk)}"])
    pending = Plan.objects.filter(topic=incident.key, state=PlanState.PENDING, kind=Kind.PUBLISH).order_by("pk")
    plans = list(pending) if policy.approve_by_note else []
    for page in {page.remote_id or page.key: page for page in reversed(pages)}.values():
        leave_note(page, about, text)
        for plan in plans:
            note_plan(policy, plan, page)


def note_plan(policy: PagerDutyPolicy, plan: Plan, page: Page) -> None:
    if not policy.approve_by_note or plan.kind != Kind.PUBLISH:
        return
    if not PageNote.objects.filter(page=page, about=plan.key).exists():
        effects = [
            one_line(f"- {effect.type} on {display_name(effect.target)}", 200)
            for effect in plan.effects.all()[:MAX_EFFECTS]
        ]
        more = [f"- and {plan.effect_count - MAX_EFFECTS} more"] if plan.effect_count > MAX_EFFECTS else []
        instructions = ["To approve it here, add a note that says only:", f"approve plan {plan.pk} {plan.digest}"]
        leave_note(page, plan.key, "\n".join([*waiting_plan(plan), *effects, *more, *instructions]))
