"""A worker's round of a recall: map what the causes reach, hold it, look for proof, and propose what follows."""

from collections.abc import Sequence
from datetime import timedelta

import msgspec
from django.utils import timezone
from msgspec.structs import replace

from approvals.actors import Actor
from approvals.leases import Lease
from approvals.models import Plan, PlanState
from incidents.core.services.incidents import locked
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services.memory import remembering
from incidents.models import Hold, HoldState, Recall, RecallState, StepRun
from incidents.models.recalls import UNVERIFIED
from incidents.policy import Policy
from incidents.recalls.services.builds import reported_rebuilds
from incidents.recalls.services.harms import ask_for_measuring
from incidents.recalls.services.hold_changes import as_held, place_holds, record_outcomes
from incidents.recalls.services.lifecycle import NO_CONSUMERS, complaint_of, is_recovering, move, set_back
from incidents.recalls.services.ml_facts import ml_facts
from incidents.recalls.services.tagging import propose_tagging
from incidents.recalls.services.waivers import refresh_withdrawal
from incidents.recalls.tasks import FOLLOW_RECALL
from incidents.recovery.plans.steps import RestoreSnapshot
from incidents.recovery.services import replan_if_outdated
from lineage.core.errors import CatalogUnavailable
from lineage.core.registry import MlFacts
from lineage.core.times import millis
from lineage.core.urns import name_of, names
from lineage.diagnosis.faults import loaded_after, was_investigated
from lineage.gateways.recalls.survey import Survey, contamination_of, survey
from lineage.proof.case import Contamination
from lineage.proof.engine import verify
from lineage.proof.result import Rebuild

SYSTEM = Actor.system()
# A round that repeats an investigation, or compares whole tables with their SQL, takes dozens of costly queries.
INVESTIGATE_EVERY = timedelta(hours=3)


def follow_recall(lease: Lease) -> None:
    """Raises CatalogUnavailable, which is worth another try. Whatever goes wrong, every hold stands."""
    policy = current_policy()
    incident_id = int(lease.key)
    with lease.commit():
        recall = locked(incident_id).recall
        holds = _propose(recall, policy)
        # What a recovery has half done is no evidence. Its end asks for another round.
        if recall.due_at is None or is_recovering(recall):
            return
    diagnosis = recall.diagnosis.value
    aliases = [alias for hold in holds if hold.state == HoldState.ACTIVE for alias in hold.aliases]
    try:
        with remembering(policy, watching=_repeats_investigation(recall)) as reader:
            held = list(map(as_held, holds))
            bad = _contamination(recall)
            steps = _rebuilds(recall)
            found = survey(
                reader, diagnosis, held, bad, complaint_of(recall), aliases=aliases, steps=steps, progress=lease.report
            )
    except CatalogUnavailable as error:
        Recall.objects.filter(pk=recall.pk).update(error_code=error.code, error=str(error))
        raise
    with lease.commit():
        recall = locked(incident_id).recall
        if recall.state != RecallState.WITHDRAWN and place_holds(recall, found):
            refresh_withdrawal(recall, policy)
    lease.report("Looking for proof that each held asset is clean")
    facts = ml_facts(recall, list(recall.holds.all()), policy)
    with lease.finish():
        recall = locked(incident_id).recall
        if not is_recovering(recall) and _mapped(recall, found):
            _verify(recall, found, facts, policy)
            _propose(recall, policy)
            ask_for_measuring(recall)


def give_up(key: str, reason: str) -> None:
    recall = locked(int(key)).recall
    set_back(recall, CatalogUnavailable.code if recall.error_code == CatalogUnavailable.code else "error", reason)


def _contamination(recall: Recall) -> Contamination:
    last_good = millis(recall.last_good) if recall.last_good else None
    return contamination_of(recall.diagnosis.value.causes, millis(recall.onset), last_good)


def _repeats_investigation(recall: Recall) -> bool:
    return any(map(was_investigated, recall.diagnosis.value.causes))


def _mapped(recall: Recall, found: Survey) -> bool:
    """Proof needs every parent of an asset, so nothing is cleared from part of a map until that is accepted."""
    impact = found.impact
    recall.complete = impact.complete
    # The other gaps are assets that were never ingested, which the walk goes through.
    cuts = [] if impact.complete else sorted(set(impact.gaps) & set(found.snapshot.gaps))
    recall.cut_at = sorted({gap.asset for gap in cuts})
    if unaccepted := set(recall.unaccepted_cuts):
        waiting = [gap for gap in cuts if gap.asset in unaccepted]
        gaps = " ".join(f"{name_of(gap.asset)}: {gap.reason}" for gap in waiting[:3])
        set_back(recall, "lineage_incomplete", f"Not all of the lineage could be read. {gaps}")
        return False
    is_explained = impact.assets or impact.spared or cuts or recall.leaf_confirmed_by
    if recall.state == RecallState.DETECTED and not is_explained:
        reason = f"DataHub shows nothing that reads {name_of(impact.asset)}. Confirm that it is a leaf, or add lineage."
        set_back(recall, NO_CONSUMERS, reason)
        return False
    recall.error_code = recall.error = ""
    if recall.state == RecallState.DETECTED:
        move(SYSTEM, recall, recall.map, held=recall.holds.count(), spared=impact.spared[:100])
    return True


def _verify(recall: Recall, found: Survey, facts: MlFacts, policy: Policy) -> None:
    holds = list(recall.holds.all())
    steps = _rebuilds(recall)
    held = list(map(as_held, holds))
    bad = _contamination(recall)
    loaded = loaded_after(recall.diagnosis.value.causes, bad.last_good)
    outcomes = verify(found.snapshot, policy.diagnosis, held, bad, steps, facts, found.again, found.recomputed, loaded)
    cleared = record_outcomes(recall, holds, outcomes, found.snapshot)
    recall.verified_at = timezone.now()
    recall.save()
    unproven = [hold for hold in holds if hold.is_cause and hold.state in (HoldState.ACTIVE, HoldState.WAIVED)]
    if not unproven and recall.state in UNVERIFIED:
        move(SYSTEM, recall, recall.verify)
    elif unproven and recall.state == RecallState.RECOVERING:
        reason = f"The recovery ran, and {names([one.asset for one in unproven])} is not proven clean. "
        set_back(recall, "unproven", reason + unproven[0].action)
    if cleared and any(hold.state == HoldState.ACTIVE and hold.type == "dataset" for hold in holds):
        # Their children have now become worth a probe.
        FOLLOW_RECALL.enqueue(recall.incident_id)


def _rebuilds(recall: Recall) -> list[Rebuild]:
    """By dbt runs that were sent to us, and by any recall's recovery: two incidents can hold one table."""
    runs = StepRun.objects.filter(ended_at__gte=recall.last_good or recall.onset).exclude(rebuilds=[])
    found = reported_rebuilds(list(recall.holds.values_list("asset", flat=True)))
    for rebuilds, ended, kind, state in runs.values_list("rebuilds", "ended_at", "effect__type", "effect__plan__state"):
        unexamined = ended is not None and recall.verified_at is not None and recall.verified_at < ended
        decisive = kind == RestoreSnapshot.type or (state == PlanState.APPLIED and unexamined)
        found += (replace(one, decisive=decisive) for one in msgspec.convert(rebuilds, list[Rebuild]))
    return found


def _propose(recall: Recall, policy: Policy) -> Sequence[Hold]:
    holds = list(recall.holds.order_by("pk"))
    replan_if_outdated(recall)
    propose_tagging(recall, holds, policy)
    held = any(hold.state == HoldState.ACTIVE for hold in holds)
    # Until a close is approved, what it would mark as cleared can still go bad again.
    closing = Plan.objects.filter(subject=recall.incident.subject("close"), state=PlanState.PENDING).exists()
    unmapped = recall.state == RecallState.DETECTED
    watching = held or (recall.state != RecallState.WITHDRAWN and (closing or unmapped))
    wait = policy.recovery.verify_every
    is_any_cause_clean = any(hold.is_cause and hold.clean_since for hold in holds)
    if _repeats_investigation(recall) or (is_any_cause_clean and policy.warehouses):
        wait = max(wait, INVESTIGATE_EVERY)
    recall.due_at = timezone.now() + wait if watching else None
    recall.save()
    return holds
