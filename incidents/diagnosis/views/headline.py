"""The sentence that opens a diagnosed incident: what broke, since when, whose it is, what it reached, and what next."""

from collections import Counter

from msgspec import Struct

from approvals.models import PlanState
from incidents.core.views.event_words import counted
from incidents.core.views.plan_cards import Card
from incidents.core.views.topic_plans import TopicPlans
from incidents.models import Incident, State
from incidents.recalls.views.progress import Progress
from lineage.diagnosis.result import Cause
from lineage.impact.result import Impact

NOTABLE_TYPES = {"dashboard": "dashboard", "mlModel": "model"}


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
    step, anchor = _next_step(plans, recall, impact)
    return Headline(cause=cause, other_causes=len(others), reached=_describe_reach(impact), next=step, anchor=anchor)


def _describe_reach(impact: Impact | None) -> str:
    if impact is None or not (impact.assets or impact.complete):
        return "assets that are not mapped yet"
    if not impact.assets:
        return "no other asset"
    total = counted(len(impact.assets), "asset")
    if not impact.complete:
        total = f"at least {total}"
    notable = _count_notable(impact)
    if notable and len(impact.assets) > 1:
        return f"{total}, including {notable}"
    return total


def _count_notable(impact: Impact) -> str:
    """Such as "2 dashboards and 1 model"."""
    counts = Counter(consumer.type for consumer in impact.assets)
    return " and ".join(counted(counts[kind], noun) for kind, noun in NOTABLE_TYPES.items() if counts[kind])


def _next_step(plans: TopicPlans, recall: Progress | None, impact: Impact | None) -> tuple[str, str]:
    """What to do next, and the anchor of the part of the page where that is done."""
    card = plans.foremost
    if card and (step := _next_step_for_plan(card)):
        return step, f"#plan-{card.plan.pk}"
    if recall and recall.held:
        return "repair what is held, then verify the recall", "#recall"
    if recall:
        return "resolve the incident", "#actions"
    if impact and impact.assets:
        return "start a recall, or repair it and resolve the incident", "#recall"
    return "repair it, then resolve the incident", "#fix"


def _next_step_for_plan(card: Card) -> str | None:
    number = card.plan.pk
    if card.in_progress:
        return f"wait for plan {number} to be applied"
    if card.state == PlanState.FAILED and card.retriable:
        return f"retry plan {number}"
    if card.state != PlanState.PENDING:
        return None
    if card.why_not_approve:
        roles = " and ".join(f"{_article(role)} {role}" for role in card.plan.terms.approvers)
        return f"have {roles} review plan {number}"
    return f"review plan {number}"


def _article(word: str) -> str:
    return "an" if word.startswith("ml-") else "a"
