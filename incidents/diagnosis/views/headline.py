"""The sentence that opens a diagnosed incident: what broke, since when, whose it is, what it reached, and what next."""

from msgspec import Struct

from approvals.models import PlanState
from incidents.core.views.event_words import counted
from incidents.core.views.topic_plans import TopicPlans
from incidents.models import Incident, State
from incidents.recalls.views.progress import Progress
from lineage.diagnosis.result import Cause
from lineage.impact.result import Impact

NOTABLE = {"dashboard": "dashboard", "mlModel": "model"}


class Headline(Struct, frozen=True, kw_only=True):
    cause: Cause
    other_causes: int
    reached: str
    next: str
    # The part of the page where that is done.
    anchor: str


def headline(incident: Incident, plans: TopicPlans, recall: Progress | None) -> Headline | None:
    if incident.state != State.DIAGNOSED or incident.diagnosis is None or not incident.diagnosis.value.causes:
        return None
    cause, *others = incident.diagnosis.value.causes
    impact = incident.impact.value if incident.impact else None
    step, anchor = _next(plans, recall, impact)
    return Headline(cause=cause, other_causes=len(others), reached=_reached(impact), next=step, anchor=anchor)


def _reached(impact: Impact | None) -> str:
    if impact is None or not (impact.assets or impact.complete):
        return "assets that are not mapped yet"
    if not impact.assets:
        return "no other asset"
    counts = {noun: sum(one.type == kind for one in impact.assets) for kind, noun in NOTABLE.items()}
    among = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    total = f"{'' if impact.complete else 'at least '}{counted(len(impact.assets), 'asset')}"
    return f"{total}, including {among}" if among and len(impact.assets) > 1 else total


def _next(plans: TopicPlans, recall: Progress | None, impact: Impact | None) -> tuple[str, str]:
    card = plans.foremost
    if card and (card.in_progress or card.state == PlanState.PENDING or (card.state == "failed" and card.retriable)):
        number = card.plan.pk
        roles = " and ".join(f"{_article(role)} {role}" for role in card.plan.terms.approvers)
        if card.in_progress:
            return f"wait for plan {number} to be applied", f"#plan-{number}"
        if card.state == PlanState.FAILED:
            return f"retry plan {number}", f"#plan-{number}"
        return f"{f'have {roles} ' if card.why_not_approve else ''}review plan {number}", f"#plan-{number}"
    if recall and recall.held:
        return "repair what is held, then verify the recall", "#recall"
    if recall:
        return "resolve the incident", "#actions"
    if impact and impact.assets:
        return "start a recall, or repair it and resolve the incident", "#recall"
    return "repair it, then resolve the incident", "#fix"


def _article(word: str) -> str:
    return "an" if word.startswith("ml-") else "a"
