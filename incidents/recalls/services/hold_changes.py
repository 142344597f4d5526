"""Placing holds from a map, and releasing them by proof. The caller has the incident's lock."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import storable, storable_text
from incidents.models import Hold, HoldState, Recall, RecallState, StoredSnapshot, Tagging
from incidents.recalls.events import HOLD_CLEAR, HOLD_PLACE, HOLD_REPLACE, HOLD_RESTORE
from incidents.recalls.services.lifecycle import move
from lineage.core.snapshot import Snapshot
from lineage.core.times import millis, moment
from lineage.core.walk import Walk
from lineage.proof.case import Held
from lineage.proof.models import USE_REPLACEMENT, is_replacement
from lineage.proof.result import Proof

if TYPE_CHECKING:
    # They load DataHub's SDK and sqlglot, which the web process does without.
    from lineage.gateways.recalls.survey import Survey
    from lineage.proof.engine import Outcome

SYSTEM = Actor.system()
# A reader of the bad data can show in DataHub only with a later ingestion.
LINEAGE_LAG = timedelta(days=2)


def as_held(hold: Hold) -> Held:
    return Held(
        asset=hold.asset,
        is_cause=hold.is_cause,
        columns=tuple(hold.columns),
        parents=tuple(hold.parents),
        checks=hold.rechecks,
        released=hold.state != HoldState.ACTIVE,
        clean_since=millis(hold.clean_since) if hold.clean_since else None,
        revocable=hold.proven is not None and hold.proven.method not in ("rollback", "predates", "serving"),
    )


def place_holds(recall: Recall, found: "Survey") -> bool:
    """On what is made from something that is not known to be clean, or was not until lately."""
    holds = {hold.asset: hold for hold in recall.holds.all()}
    consumers = {one.asset: one for one in found.impact.assets}
    children = defaultdict(list)
    for urn in found.parents.keys() - holds.keys():
        for parent in found.parents[urn] or [hold.asset for hold in holds.values() if hold.is_cause]:
            children[parent].append(urn)
    active = [hold for hold in holds.values() if hold.state == HoldState.ACTIVE]
    lately = timezone.now() - LINEAGE_LAG
    sources = (hold.asset for hold in holds.values() if hold.clean_since is None or hold.clean_since > lately)
    reached = Walk(sources, children.__getitem__)
    new = [
        Hold(recall=recall, asset=urn, urns=[urn], type=one.type, suspect_since=recall.last_good or recall.onset)
        for urn, one in consumers.items()
        if urn in reached and urn not in holds
    ]
    everything = {*holds, *(hold.asset for hold in new)}
    assets = {asset.urn: asset for asset in found.snapshot.assets}
    changed = []
    for hold in (*active, *new):
        facts: dict[str, object] = {"parents": sorted(everything & {*hold.parents, *found.parents.get(hold.asset, ())})}
        if (asset := assets.get(hold.asset)) and asset.presence == "present":
            facts |= {"urns": list(dict.fromkeys([*hold.urns, *asset.urns])), "dbt_id": asset.dbt_id}
            facts |= {"owners": list(asset.owners), "domains": list(asset.domains)}
        if (one := consumers.get(hold.asset)) and not hold.is_cause:
            facts |= {"certainty": one.certainty, "doubt": one.doubt, "severity": one.severity}
            facts["columns"] = list(one.columns)
        if _set(hold, facts) and hold.pk:
            changed.append(hold)
    _save(changed, "parents", "urns", "dbt_id", "owners", "domains", "certainty", "doubt", "severity", "columns")
    if new:
        Hold.objects.bulk_create(new, batch_size=1000)
        recall.revision += 1
        recall.save()
        audit.record(SYSTEM, HOLD_PLACE, recall.incident.key, after={"assets": [hold.asset for hold in new]})
    return bool(new)


def record_outcomes(recall: Recall, holds: Sequence[Hold], outcomes: Mapping[str, "Outcome"], basis: Snapshot) -> bool:
    """Whether any hold was cleared. The snapshot is then kept, and the audit entry names it."""
    changed = []
    proofs = {}
    now = timezone.now()
    undone = [
        hold for hold in holds if hold.asset in outcomes and hold.state in (HoldState.CLEARED, HoldState.REPLACED)
    ]
    hold_again(recall, undone, "A check that had failed on the bad data has failed again.")
    for hold in (hold for hold in holds if hold.asset in outcomes):
        verdict = outcomes[hold.asset].verdict
        facts: dict[str, object] = {"checks": storable(outcomes[hold.asset].checks)}
        facts["stale"] = "" if isinstance(verdict, Proof) else storable_text(outcomes[hold.asset].stale)
        is_waived = hold.state == HoldState.WAIVED
        if isinstance(verdict, Proof):
            proofs[hold.asset] = {"method": verdict.method, "summary": verdict.summary}
            facts |= {"proof": storable(verdict), "action": "", "clean_since": moment(verdict.clean_since)}
            # A waived hold stays so. Its proof counts for what is made from it.
            facts |= {} if is_waived else {"state": HoldState.CLEARED, "released_at": now}
            if is_replacement(verdict):
                facts |= {"state": HoldState.REPLACED, "action": USE_REPLACEMENT}
        elif is_waived:
            facts |= {"proof": None, "clean_since": None}
        else:
            facts["action"] = storable_text(verdict.action)
        if _set(hold, facts):
            changed.append(hold)
    _save(changed, "checks", "stale", "state", "proof", "action", "released_at", "clean_since")
    if proofs:
        digest = basis.digest()
        StoredSnapshot.objects.bulk_create([StoredSnapshot(digest, basis.compress())], ignore_conflicts=True)
        recall.revision += 1
        for state, action in ((HoldState.CLEARED, HOLD_CLEAR), (HoldState.REPLACED, HOLD_REPLACE)):
            if its := {
                hold.asset: proofs[hold.asset] for hold in changed if hold.asset in proofs and hold.state == state
            }:
                after = {"assets": list(its), "proofs": its, "snapshot": digest}
                audit.record(SYSTEM, action, recall.incident.key, after=after)
    return bool(proofs)


def hold_again(recall: Recall, holds: Sequence[Hold], reason: str) -> None:
    """Takes back their proofs. A recall whose cause is among them is no longer verified."""
    if not holds:
        return
    for hold in holds:
        hold.state = HoldState.ACTIVE
        hold.action = reason
        hold.proof = None
        hold.clean_since = None
        hold.released_at = None
        hold.tagging = Tagging.UNSURE if hold.tagging == Tagging.UNTAGGED else hold.tagging
        hold.__dict__.pop("proven", None)
    _save(holds, "state", "action", "proof", "clean_since", "released_at", "tagging")
    recall.revision += 1
    recall.due_at = recall.due_at or timezone.now()
    recall.save()
    after = {"assets": [hold.asset for hold in holds], "reason": reason}
    audit.record(SYSTEM, HOLD_RESTORE, recall.incident.key, after=after)
    if recall.state in (RecallState.VERIFIED, RecallState.CLOSED) and any(hold.is_cause for hold in holds):
        move(SYSTEM, recall, recall.contain, reason=reason)


def _set(hold: Hold, facts: Mapping[str, object]) -> bool:
    differing = {name: fact for name, fact in facts.items() if getattr(hold, name) != fact}
    for name, fact in differing.items():
        setattr(hold, name, fact)
    return bool(differing)


def _save(holds: Sequence[Hold], *fields: str) -> None:
    # For thousands of rows an upsert is many times quicker than bulk_update.
    Hold.objects.bulk_create(holds, batch_size=1000, update_conflicts=True, unique_fields=["id"], update_fields=fields)
