"""What an approved waiver does."""

from collections.abc import Sequence

from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.handlers import Skip
from approvals.models import Effect
from incidents.core.services.incidents import lock_incident
from incidents.models import BLOCKING, Hold, HoldState, Recall, RecallState, Tagging
from incidents.recalls.events import HOLD_WAIVE
from incidents.recalls.plans.waivers import ReleaseHold, WithdrawRecall
from incidents.recalls.services.lifecycle import move

SYSTEM = Actor.system()


@audit.atomic()
def waive(effects: Sequence[Effect]) -> list[Skip | None]:
    content = ReleaseHold.of(effects[0])
    plan = effects[0].plan
    now = timezone.now()
    recall = lock_incident(content.incident).recall
    holds = _blocking_holds(effects)
    assets = set(holds.values_list("asset", flat=True))
    # The requester vouched for the asset as it was when they asked, not when the plan was approved.
    clean_since = plan.created_at if content.repaired else None
    # A replaced version kept its tags through its close. Marking it tagged makes the next close remove them.
    holds.filter(tagging=Tagging.UNTAGGED).update(tagging=Tagging.TAGGED)
    holds.update(state=HoldState.WAIVED, waiver=plan, proof=None, released_at=now, clean_since=clean_since, action="")
    if assets:
        recall.revision += 1
        recall.save()
        after = {"assets": sorted(assets), "reason": content.reason, "repaired": content.repaired, "plan": plan.pk}
        audit.record(SYSTEM, HOLD_WAIVE, plan.topic, after=after)
    return [None if effect.target in assets else Skip("It was no longer held.") for effect in effects]


def are_released(effects: Sequence[Effect]) -> list[bool]:
    held = set(_blocking_holds(effects).values_list("asset", flat=True))
    return [effect.target not in held for effect in effects]


@audit.atomic()
def withdraw(effect: Effect) -> None:
    content = WithdrawRecall.of(effect)
    recall = lock_incident(content.incident).recall
    if recall.state != RecallState.WITHDRAWN:
        move(SYSTEM, recall, recall.withdraw, reason=content.reason)


def is_withdrawn(effect: Effect) -> bool:
    return Recall.objects.filter(incident=WithdrawRecall.of(effect).incident, state=RecallState.WITHDRAWN).exists()


def _blocking_holds(effects: Sequence[Effect]) -> QuerySet[Hold]:
    incident = ReleaseHold.of(effects[0]).incident
    assets = [effect.target for effect in effects]
    return Hold.objects.filter(recall__incident=incident, asset__in=assets, state__in=BLOCKING)
