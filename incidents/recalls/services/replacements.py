"""Holding a replaced model version again when it comes back into use, however long ago its recall closed."""

from collections import defaultdict

from django.db.models import QuerySet
from django.utils import timezone

from approvals.leases import Lease
from incidents.core.services.incidents import locked
from incidents.core.services.policy import current_policy
from incidents.core.services.schedules import at_most_every
from incidents.models import Hold, HoldState, Recall, RecallState
from incidents.policy import Policy
from incidents.recalls.services.hold_changes import hold_again
from incidents.recalls.services.ml_facts import DEPLOYMENT, contaminated_in_use
from incidents.recalls.tasks import FOLLOW_RECALL, WATCH_ALIASES
from lineage.core.registry import LIVE_STAGES, HeldModel
from lineage.core.walk import Walk
from lineage.gateways.registry.reader import read_models


def start_alias_watch(policy: Policy) -> None:
    if _replaced().exists():
        at_most_every(policy.recovery.verify_every, WATCH_ALIASES, "aliases")


def watch_aliases(lease: Lease) -> None:
    """One reading serves every recall. A version that MLflow says nothing of stays replaced, and so stays blocked."""
    holds = list(_replaced().select_related("recall").order_by("recall__incident", "pk"))
    models, _ = read_models([hold.asset for hold in holds], current_policy().recovery.registry)
    for hold in holds:
        model = models.get(hold.asset)
        if model and (pointers := _pointers(hold, model)):
            with lease.commit():
                _hold_returned(locked(hold.recall.incident_id).recall, hold, pointers)


def _replaced() -> QuerySet[Hold]:
    return Hold.objects.filter(state=HoldState.REPLACED).exclude(recall__state=RecallState.WITHDRAWN)


def _pointers(hold: Hold, model: HeldModel) -> list[str]:
    """In words, what loads a contaminated version. Each also keeps the hold from being replaced anew."""
    name = model.registered.name
    contaminated = contaminated_in_use(hold, model)
    aliases = sorted(model.registered.aliases.items())
    pointers = [f"{name}@{alias} points to version {number}" for alias, number in aliases if number in contaminated]
    own = model.registered.versions.get(model.number)
    if own and own.stage in LIVE_STAGES:
        pointers.append(f"version {own.number} of {name} is in the {own.stage} stage")
    return pointers


def _hold_returned(recall: Recall, seen: Hold, pointers: list[str]) -> None:
    # It may have been waived, or replaced anew, while the registry was being read.
    unchanged = _replaced().filter(pk=seen.pk, released_at=seen.released_at)
    if not unchanged.update(returned_at=timezone.now()):
        return
    reason = f"A contaminated model version is in use again: {'; '.join(pointers)}."
    hold_again(recall, [recall.holds.get(pk=seen.pk), *_cleared_below(recall, seen.asset)], reason)
    FOLLOW_RECALL.enqueue(recall.incident_id)


def _cleared_below(recall: Recall, model: str) -> list[Hold]:
    """What may have been made with it since. A deployment is left to its reports, which say what it has loaded."""
    holds = list(recall.holds.exclude(type=DEPLOYMENT).order_by("pk"))
    children = defaultdict(list)
    for hold in holds:
        for parent in hold.parents:
            children[parent].append(hold.asset)
    below = Walk([model], children.__getitem__)
    return [hold for hold in holds if hold.asset in below and hold.state == HoldState.CLEARED]
