"""Holding a replaced model version again when it comes back into use, however long ago its recall closed."""

from collections import defaultdict

from django.db.models import QuerySet
from django.utils import timezone

from approvals.leases import Lease
from incidents.core.services.incidents import lock_incident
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
    if _replaced_holds().exists():
        at_most_every(policy.recovery.verify_every, WATCH_ALIASES, "aliases")


def watch_aliases(lease: Lease) -> None:
    """Reads MLflow once for all recalls. A version that it does not report stays replaced, and so stays blocked."""
    holds = list(_replaced_holds().select_related("recall").order_by("recall__incident", "pk"))
    models, _ = read_models([hold.asset for hold in holds], current_policy().recovery.registry)
    for hold in holds:
        model = models.get(hold.asset)
        if model and (uses := _describe_uses(hold, model)):
            with lease.commit():
                _hold_returned_version(lock_incident(hold.recall.incident_id).recall, hold, uses)


def _replaced_holds() -> QuerySet[Hold]:
    return Hold.objects.filter(state=HoldState.REPLACED).exclude(recall__state=RecallState.WITHDRAWN)


def _describe_uses(hold: Hold, model: HeldModel) -> list[str]:
    """Each alias or stage that loads a contaminated version. Any of them also prevents a new replacement."""
    name = model.registered.name
    contaminated = contaminated_in_use(hold, model)
    aliases = sorted(model.registered.aliases.items())
    uses = [f"{name}@{alias} points to version {number}" for alias, number in aliases if number in contaminated]
    held_version = model.registered.versions.get(model.number)
    if held_version and held_version.stage in LIVE_STAGES:
        uses.append(f"version {held_version.number} of {name} is in the {held_version.stage} stage")
    return uses


def _hold_returned_version(recall: Recall, hold: Hold, uses: list[str]) -> None:
    # It may have been waived, or replaced anew, while the registry was being read.
    unchanged = _replaced_holds().filter(pk=hold.pk, released_at=hold.released_at)
    if not unchanged.update(returned_at=timezone.now()):
        return
    reason = f"A contaminated model version is in use again: {'; '.join(uses)}."
    hold_again(recall, [recall.holds.get(pk=hold.pk), *_cleared_downstream(recall, hold.asset)], reason)
    FOLLOW_RECALL.enqueue(recall.incident_id)


def _cleared_downstream(recall: Recall, model: str) -> list[Hold]:
    """The cleared holds on what the model may have produced since it came back.

    Deployments are left out, because their own reports say what they have loaded.
    """
    holds = list(recall.holds.exclude(type=DEPLOYMENT).order_by("pk"))
    children = defaultdict(list)
    for hold in holds:
        for parent in hold.parents:
            children[parent].append(hold.asset)
    below = Walk([model], children.__getitem__)
    return [hold for hold in holds if hold.asset in below and hold.state == HoldState.CLEARED]
