"""Placing holds, releasing them by proof, and restoring them. The caller must hold the incident's lock."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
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
# An asset that read the bad data may appear in DataHub only after a later ingestion.
LINEAGE_LAG = timedelta(days=2)
# A check that fails again does not take back a proof by one of these methods.
IRREVOCABLE_METHODS = ("rollback", "predates", "serving")


def as_held(hold: Hold) -> Held:
    """The hold as the proof engine takes it."""
    return Held(
        asset=hold.asset,
        is_cause=hold.is_cause,
        columns=tuple(hold.columns),
        parents=tuple(hold.parents),
        checks=hold.rechecks,
        released=hold.state != HoldState.ACTIVE,
        clean_since=millis(hold.clean_since) if hold.clean_since else None,
        revocable=hold.proven is not None and hold.proven.method not in IRREVOCABLE_METHODS,
    )


def place_holds(recall: Recall, survey: "Survey") -> bool:
    """Holds the assets that the bad data has newly reached, and returns whether there were any.

    Active holds are also updated with what the catalog now says about their assets.
    """
    holds = {hold.asset: hold for hold in recall.holds.all()}
    active = [hold for hold in holds.values() if hold.state == HoldState.ACTIVE]
    new = _build_new_holds(recall, holds, survey)
    held_urns = {*holds, *(hold.asset for hold in new)}
    changed = _update_from_survey([*active, *new], held_urns, survey)
    _save(
        [hold for hold in changed if hold.pk],
        ("parents", "urns", "dbt_id", "owners", "domains", "certainty", "doubt", "severity", "columns"),
    )
    if not new:
        return False
    Hold.objects.bulk_create(new, batch_size=1000)
    recall.revision += 1
    recall.save()
    audit.record(SYSTEM, HOLD_PLACE, recall.incident.key, after={"assets": [hold.asset for hold in new]})
    return True


def _build_new_holds(recall: Recall, holds: Mapping[str, Hold], survey: "Survey") -> list[Hold]:
    """Unsaved holds for the assets that have none, and are downstream of a suspect asset.

    An asset is suspect until it has been clean for LINEAGE_LAG.
    """
    cutoff = timezone.now() - LINEAGE_LAG
    suspects = [hold.asset for hold in holds.values() if hold.clean_since is None or hold.clean_since > cutoff]
    children = _children_without_hold(holds, survey)
    reached = Walk(suspects, children.__getitem__)
    consumers = {consumer.asset: consumer for consumer in survey.impact.assets}
    suspect_since = recall.last_good or recall.onset
    return [
        Hold(recall=recall, asset=urn, urns=[urn], type=consumer.type, suspect_since=suspect_since)
        for urn, consumer in consumers.items()
        if urn in reached and urn not in holds
    ]


def _children_without_hold(holds: Mapping[str, Hold], survey: "Survey") -> defaultdict[str, list[str]]:
    """By the parent's URN. An asset whose parents are unknown counts as a child of every cause."""
    causes = [hold.asset for hold in holds.values() if hold.is_cause]
    children = defaultdict(list)
    for urn in survey.parents.keys() - holds.keys():
        for parent in survey.parents[urn] or causes:
            children[parent].append(urn)
    return children


def _update_from_survey(holds: Sequence[Hold], held_urns: set[str], survey: "Survey") -> list[Hold]:
    """Copies the catalog's facts onto the holds, without saving them. Returns those that changed."""
    assets = {asset.urn: asset for asset in survey.snapshot.assets}
    consumers = {consumer.asset: consumer for consumer in survey.impact.assets}
    changed = []
    for hold in holds:
        # Parents are only ever added, so that lineage which vanishes cannot clear a hold.
        parents = {*hold.parents, *survey.parents.get(hold.asset, ())}
        fields: dict[str, object] = {"parents": sorted(parents & held_urns)}
        asset = assets.get(hold.asset)
        if asset and asset.presence == "present":
            fields["urns"] = list(dict.fromkeys([*hold.urns, *asset.urns]))
            fields["dbt_id"] = asset.dbt_id
            fields["owners"] = list(asset.owners)
            fields["domains"] = list(asset.domains)
        consumer = consumers.get(hold.asset)
        if consumer and not hold.is_cause:
            fields["certainty"] = consumer.certainty
            fields["doubt"] = consumer.doubt
            fields["severity"] = consumer.severity
            fields["columns"] = list(consumer.columns)
        if _assign(hold, fields):
            changed.append(hold)
    return changed


def record_outcomes(
    recall: Recall, holds: Sequence[Hold], outcomes: Mapping[str, "Outcome"], snapshot: Snapshot
) -> bool:
    """Stores the proof engine's outcomes on the holds, and returns whether any asset was proven clean.

    The caller saves the recall.
    """
    now = timezone.now()
    examined = [hold for hold in holds if hold.asset in outcomes]
    # The engine returns an outcome for a hold that proof has released only if that proof no longer stands.
    disproven = [hold for hold in examined if hold.state in (HoldState.CLEARED, HoldState.REPLACED)]
    hold_again(recall, disproven, "A check that had failed on the bad data has failed again.")

    changed = []
    proofs = {}
    for hold in examined:
        outcome = outcomes[hold.asset]
        if isinstance(outcome.verdict, Proof):
            proofs[hold.asset] = outcome.verdict
        if _assign(hold, _fields_after(hold, outcome, now)):
            changed.append(hold)
    _save(changed, ("checks", "stale", "state", "proof", "action", "released_at", "clean_since"))
    if not proofs:
        return False
    recall.revision += 1
    _audit_releases(recall, changed, proofs, snapshot)
    return True


def _fields_after(hold: Hold, outcome: "Outcome", now: datetime) -> dict[str, object]:
    """The values that the hold's fields take from this outcome."""
    verdict = outcome.verdict
    is_waived = hold.state == HoldState.WAIVED
    fields: dict[str, object] = {"checks": storable(outcome.checks)}
    if not isinstance(verdict, Proof):
        fields["stale"] = storable_text(outcome.stale)
        if is_waived:
            fields["proof"] = None
            fields["clean_since"] = None
        else:
            fields["action"] = storable_text(verdict.action)
        return fields

    fields["stale"] = ""
    fields["proof"] = storable(verdict)
    fields["action"] = ""
    fields["clean_since"] = moment(verdict.clean_since)
    # A waived hold is not cleared, but its proof lets the assets downstream of it be proven.
    if not is_waived:
        fields["state"] = HoldState.CLEARED
        fields["released_at"] = now
    if is_replacement(verdict):
        fields["state"] = HoldState.REPLACED
        fields["action"] = USE_REPLACEMENT
    return fields


def _audit_releases(recall: Recall, changed: Sequence[Hold], proofs: Mapping[str, Proof], snapshot: Snapshot) -> None:
    """Keeps the snapshot that the proofs came from, and names it in the audit log."""
    digest = snapshot.digest()
    StoredSnapshot.objects.bulk_create([StoredSnapshot(digest, snapshot.compress())], ignore_conflicts=True)
    for state, event in ((HoldState.CLEARED, HOLD_CLEAR), (HoldState.REPLACED, HOLD_REPLACE)):
        assets = [hold.asset for hold in changed if hold.asset in proofs and hold.state == state]
        if assets:
            summaries = {urn: {"method": proofs[urn].method, "summary": proofs[urn].summary} for urn in assets}
            after = {"assets": assets, "proofs": summaries, "snapshot": digest}
            audit.record(SYSTEM, event, recall.incident.key, after=after)


def hold_again(recall: Recall, holds: Sequence[Hold], reason: str) -> None:
    """Makes released holds active again. If one is a cause, a verified or closed recall goes back to contained."""
    if not holds:
        return
    for hold in holds:
        hold.state = HoldState.ACTIVE
        hold.action = reason
        hold.proof = None
        hold.clean_since = None
        hold.released_at = None
        if hold.tagging == Tagging.UNTAGGED:
            hold.tagging = Tagging.UNSURE
        # `proven` caches the proof that was just removed.
        hold.__dict__.pop("proven", None)
    _save(holds, ("state", "action", "proof", "clean_since", "released_at", "tagging"))
    recall.revision += 1
    recall.due_at = recall.due_at or timezone.now()
    recall.save()
    after = {"assets": [hold.asset for hold in holds], "reason": reason}
    audit.record(SYSTEM, HOLD_RESTORE, recall.incident.key, after=after)
    if recall.state in (RecallState.VERIFIED, RecallState.CLOSED) and any(hold.is_cause for hold in holds):
        move(SYSTEM, recall, recall.contain, reason=reason)


def _assign(hold: Hold, fields: Mapping[str, object]) -> bool:
    """Sets the fields without saving, and returns whether any of them changed."""
    differing = {name: value for name, value in fields.items() if getattr(hold, name) != value}
    for name, value in differing.items():
        setattr(hold, name, value)
    return bool(differing)


def _save(holds: Sequence[Hold], fields: Sequence[str]) -> None:
    # For thousands of rows an upsert is many times quicker than bulk_update.
    Hold.objects.bulk_create(holds, batch_size=1000, update_conflicts=True, unique_fields=["id"], update_fields=fields)
