"""A worker's side of the gate: read the catalog, judge, and hand the result over to be recorded."""

from collections.abc import Callable
from typing import TypeVar

from django.utils import timezone

from approvals.canonical import storable, storable_text
from approvals.leases import Lease
from incidents.core.services.jobs import ATTEMPTS, fail
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services.memory import remembering
from incidents.gate.services.baselines import propose_baseline
from incidents.gate.services.following import start_checks
from incidents.gate.services.standing import baseline_for, exemptions_for, lock_gate
from incidents.gate.services.verdicts import record_failure, record_verdict
from incidents.gate.services.versions_in_use import held_versions_in_use, is_blocked_by_hold
from incidents.models import StoredSnapshot
from incidents.models.gate import GateBaseline, GateCheck, GatedModel
from incidents.models.jobs import Job
from incidents.policy import Policy
from lineage.core.errors import CatalogUnavailable, InvalidInput, LineageError
from lineage.core.observations import Exemption
from lineage.core.snapshot import Snapshot, open_snapshot
from lineage.core.times import millis, moment
from lineage.gate.baselines import is_same_state
from lineage.gateways.datahub.models import Version
from lineage.gateways.gate.checking import Gatekeeper

J = TypeVar("J", bound=Job)


def run_check(lease: Lease) -> None:
    check = GateCheck.objects.get(pk=int(lease.key))
    _run(lease, check, _check, record_failure)


def take_baseline(lease: Lease) -> None:
    baseline = GateBaseline.objects.get(pk=int(lease.key))
    _run(lease, baseline, _baseline, lambda job, error, urn: fail(job, error))


def _run(
    lease: Lease,
    job: J,
    do: Callable[[Lease, J, Policy, Gatekeeper, Version], None],
    failed: Callable[[J, LineageError, str | None], None],
) -> None:
    """Asking twice is worth it only of a catalog that is down."""
    if job.state != Job.State.RUNNING:
        return
    urn = None
    try:
        policy = current_policy()
        with remembering(policy) as investigator:
            keeper = Gatekeeper(investigator, policy.gate)
            version = keeper.find(job.given)
            urn = version.urn
            job.resolved_as = storable_text(version.note)
            do(lease, job, policy, keeper, version)
    except LineageError as error:
        if isinstance(error, CatalogUnavailable) and lease.work.attempts < ATTEMPTS:
            raise
        with lease.finish():
            failed(job, error, urn)


def _check(lease: Lease, check: GateCheck, policy: Policy, keeper: Gatekeeper, named: Version) -> None:
    at = millis(timezone.now())
    check.at = moment(at)
    # The verdict is kept for the version that earned it, so a clean candidate is never shown as blocked.
    for version in [*held_versions_in_use(keeper.catalog, named), named]:
        check.baseline, exemptions = _in_force(version)
        baseline = _opened(check.baseline) if check.baseline else None
        snapshot, terms, result = keeper.check(version, baseline, at=at, exemptions=exemptions)
        if is_blocked_by_hold(result):
            break
    check.resolved_as = storable_text(version.note)
    check.terms = storable(terms)
    with lease.finish():
        check.snapshot = _stored(snapshot)
        check.model = _met(version, snapshot)
        record_verdict(check, result, policy)
        # An approval counts on a queued check to see it, and this one may have started a moment too soon.
        if (check.baseline, exemptions) != _in_force(version):
            start_checks(GatedModel.objects.filter(pk=check.model.pk), "its baseline or its exemptions changed")


def _in_force(version: Version) -> tuple[GateBaseline | None, set[Exemption]]:
    exemptions = {Exemption(one.finding, millis(one.until)) for one in exemptions_for(version.urn, version.groups)}
    return baseline_for(version.urn, version.groups), exemptions


def _baseline(lease: Lease, baseline: GateBaseline, policy: Policy, keeper: Gatekeeper, version: Version) -> None:
    baseline.previous = baseline_for(version.urn, version.groups)
    previous = _opened(baseline.previous) if baseline.previous else None
    snapshot, result = keeper.baseline(version, at=millis(timezone.now()), previous=previous)
    with lease.finish():
        baseline.snapshot = _stored(snapshot)
        baseline.model = _met(version, snapshot)
        propose_baseline(baseline, result, policy, unchanged=previous is not None and is_same_state(previous, snapshot))


def _opened(baseline: GateBaseline) -> Snapshot:
    assert baseline.snapshot is not None
    assert baseline.plan is not None
    snapshot = open_snapshot(bytes(baseline.snapshot.compressed))
    if not baseline.plan.effects.filter(content__snapshot=snapshot.digest()).exists():
        raise InvalidInput(f"The stored {baseline} is not the one that plan {baseline.plan_id} approved.")
    return snapshot


def _stored(snapshot: Snapshot) -> StoredSnapshot:
    return StoredSnapshot.objects.get_or_create({"compressed": snapshot.compress()}, digest=snapshot.digest())[0]


def _met(version: Version, snapshot: Snapshot) -> GatedModel:
    """Its row, locked, with what the catalog now says of it."""
    lock_gate()
    rows = GatedModel.objects.select_for_update(no_key=True)
    model = rows.filter(urn=version.urn).first() or GatedModel(urn=version.urn)
    model.groups, model.owners, model.domains = map(list, (version.groups, version.owners, version.domains))
    model.footprint = sorted({*model.footprint, *(urn for asset in snapshot.assets for urn in asset.urns)})
    model.save()
    return model
