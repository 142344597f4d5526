"""The blast radius of an incident's causes."""

from functools import partial

from approvals.actors import Actor
from approvals.canonical import storable
from approvals.leases import Lease
from incidents.models import ImpactRecord, Incident, State
from incidents.services.incidents import locked
from incidents.services.memory import remembering
from incidents.services.policy import current_policy
from incidents.services.publishing import has_current_plan, propose_publication
from lineage.core.errors import CatalogUnavailable, InvalidInput, LineageError
from lineage.core.snapshot import Gap
from lineage.core.times import parse_time
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.gateways.datahub.crawl import Progress
from lineage.gateways.investigation import Investigator
from lineage.gateways.mapping import map_impact
from lineage.impact.result import Impact, combine

MOST_MAPPED = 10


def impact_of(investigator: Investigator, diagnosis: Diagnosis, progress: Progress) -> Impact | None:
    """Raises only CatalogUnavailable. What else goes wrong leaves the diagnosis standing, and the radius incomplete."""
    at = parse_time(diagnosis.at)
    impacts = [_of_cause(investigator, cause, at, progress) for cause in diagnosis.causes[:MOST_MAPPED]]
    impacts += (
        _unmapped(cause, f"Only the first {MOST_MAPPED} causes are mapped.") for cause in diagnosis.causes[MOST_MAPPED:]
    )
    return combine(impacts) if impacts else None


def _of_cause(investigator: Investigator, cause: Cause, at: int, progress: Progress) -> Impact:
    below = partial(map_impact, investigator.catalog, investigator.policy, cause.asset, at=at, progress=progress)
    try:
        try:
            return below(column=cause.column)
        except InvalidInput:
            # A probe or a check can know a column that the catalog does not.
            return below()
    except CatalogUnavailable:
        raise
    except LineageError as error:
        return _unmapped(cause, str(error))


def _unmapped(cause: Cause, reason: str) -> Impact:
    return Impact(asset=cause.asset, column=cause.column, complete=False, assets=(), gaps=(Gap(cause.asset, reason),))


def attach(incident: Incident, impact: Impact | None) -> None:
    """To a locked incident, which the caller saves."""
    if impact is None:
        incident.impact = None
    elif incident.impact is None or incident.impact.value != impact:
        incident.impact = ImpactRecord.objects.create(incident=incident, result=storable(impact))


def map_overruled(lease: Lease) -> None:
    """A responder's causes get their radius afterwards, and a new plan if that finds models at risk."""
    record = Incident.objects.get(pk=int(lease.key)).diagnosis
    if record is None:
        return
    with remembering(current_policy()) as investigator:
        impact = impact_of(investigator, record.value, lease.report)
    with lease.finish():
        incident = locked(int(lease.key))
        if incident.diagnosis_id == record.pk and incident.state == State.DIAGNOSED:
            attach(incident, impact)
            incident.save()
            if not has_current_plan(incident):
                propose_publication(Actor.system(), incident)
