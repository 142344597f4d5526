"""The blast radius of an incident's causes."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from approvals.actors import Actor
from approvals.canonical import storable
from approvals.leases import Lease
from incidents.core.services.incidents import lock_incident
from incidents.core.services.policy import current_policy
from incidents.core.services.titles import remember_titles
from incidents.diagnosis.services.memory import open_investigator
from incidents.diagnosis.services.publishing import has_current_plan, propose_publication
from incidents.models import ImpactRecord, Incident, State
from lineage.core.errors import CatalogUnavailable, LineageError
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import iso, parse_time
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.datahub.snapshots.downstream import read_downstream
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.blast_radius import radius_of_cause
from lineage.gateways.recalls.skipped_models import with_stale_assets
from lineage.impact.result import Impact, combine

MAX_MAPPED_CAUSES = 10

# What is downstream of each of these assets, as it is being read.
Prefetched = Mapping[str, Future[Snapshot]]


@contextmanager
def prefetch_downstream(investigator: Investigator, causes: Sequence[str], at: int) -> Iterator[Prefetched]:
    """Reads what is downstream of the causes that triage found, in a thread, while the diagnosis runs."""
    pool = ThreadPoolExecutor(1)
    # To the same precision as a diagnosis states its time.
    read = partial(_read_downstream, investigator, at=parse_time(iso(at)), progress=lambda step: None)
    try:
        yield {urn: pool.submit(read, urn) for urn in causes[:MAX_MAPPED_CAUSES]}
    finally:
        pool.shutdown(cancel_futures=True)


def impact_of(
    investigator: Investigator, diagnosis: Diagnosis, progress: Progress, prefetched: Prefetched | None = None
) -> Impact | None:
    """Raises only CatalogUnavailable. Any other error makes the blast radius incomplete."""
    at = parse_time(diagnosis.at)
    mapped = diagnosis.causes[:MAX_MAPPED_CAUSES]
    impacts = [_impact_of_cause(investigator, cause, at, progress, prefetched or {}) for cause in mapped]
    impacts += (
        _unmapped(cause, f"Only the first {MAX_MAPPED_CAUSES} causes are mapped.")
        for cause in diagnosis.causes[MAX_MAPPED_CAUSES:]
    )
    return combine(impacts) if impacts else None


def _read_downstream(investigator: Investigator, urn: str, *, at: int, progress: Progress) -> Snapshot:
    return read_downstream(investigator.catalog, urn, at=at, policy=investigator.policy.signals, progress=progress)


def _impact_of_cause(
    investigator: Investigator, cause: Cause, at: int, progress: Progress, prefetched: Prefetched
) -> Impact:
    try:
        if cause.asset in prefetched:
            progress("Walking downstream")
            snapshot = prefetched[cause.asset].result()
        else:
            snapshot = _read_downstream(investigator, cause.asset, at=at, progress=progress)
        impact = radius_of_cause(investigator.catalog, investigator.policy, snapshot, cause, progress)
        return with_stale_assets(investigator, snapshot, cause, impact)
    except CatalogUnavailable:
        raise
    except LineageError as error:
        return _unmapped(cause, str(error))


def _unmapped(cause: Cause, reason: str) -> Impact:
    return Impact(asset=cause.asset, column=cause.column, complete=False, assets=(), gaps=(Gap(cause.asset, reason),))


def attach(incident: Incident, impact: Impact | None) -> None:
    """Sets the blast radius of a locked incident. The caller saves the incident."""
    if impact is None:
        incident.impact = None
    elif incident.impact is None or incident.impact.value != impact:
        remember_titles(impact.titles or {})
        incident.impact = ImpactRecord.objects.create(incident=incident, result=storable(impact))


def map_overruled(lease: Lease) -> None:
    """Maps the blast radius of the causes that a responder named, and proposes a new plan if models are at risk."""
    record = Incident.objects.get(pk=int(lease.key)).diagnosis
    if record is None:
        return
    with open_investigator(current_policy()) as investigator:
        impact = impact_of(investigator, record.value, lease.report)
    with lease.finish():
        incident = lock_incident(int(lease.key))
        if incident.diagnosis_id == record.pk and incident.state == State.DIAGNOSED:
            attach(incident, impact)
            incident.save()
            if not has_current_plan(incident):
                propose_publication(Actor.system(), incident)
