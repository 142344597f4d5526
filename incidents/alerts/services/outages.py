"""A DataHub outage is announced once. When DataHub is back, the work that waited for it is started again."""

from datetime import timedelta

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.locks import lock
from incidents.alerts.events import OUTAGE_END, OUTAGE_START
from incidents.alerts.tasks import TRIAGE
from incidents.core.services.incidents import request_diagnosis
from incidents.models import Alert, Incident, Outage, State
from incidents.models.incidents import WAITING
from incidents.policy import load_policy
from lineage.core.errors import CatalogUnavailable
from lineage.gateways.datahub.settings import CatalogSettings

SYSTEM = Actor.system()
ONGOING_OUTAGES = Outage.objects.filter(ended_at=None)
STUCK_AFTER = timedelta(seconds=30)


def begin_outage(reason: str) -> None:
    lock("outage")
    if not ONGOING_OUTAGES.exists():
        outage = Outage.objects.create(reason=reason)
        audit.record(SYSTEM, OUTAGE_START, outage.key, after={"reason": reason})


def watch_outage(lease: Lease) -> None:
    """Ends the outage only once the backlog has cleared. Otherwise a half-working DataHub would page repeatedly."""
    from lineage.gateways.datahub.client import Catalog
    from lineage.gateways.datahub.queries import ME

    try:
        with Catalog(CatalogSettings.for_reading(), load_policy().limits, retries=0) as catalog:
            # A real query, because /config answers even while DataHub's databases are down.
            catalog.query(ME)
    except CatalogUnavailable:
        return
    with lease.finish():
        failed = Incident.objects.filter(state=State.FAILED, error_code=CatalogUnavailable.code, provisional=False)
        for incident in failed.select_for_update(no_key=True).order_by("pk"):
            request_diagnosis(SYSTEM, incident)
        lock("outage")
        stuck = Alert.objects.filter(state=Alert.State.NEW, received_at__lt=timezone.now() - STUCK_AFTER)
        retrying = Incident.objects.filter(state__in=WAITING, created_at__lt=timezone.now() - STUCK_AFTER)
        if not stuck.exists() and not retrying.exists():
            for outage in ONGOING_OUTAGES.all():
                ONGOING_OUTAGES.update(ended_at=timezone.now())
                audit.record(SYSTEM, OUTAGE_END, outage.key)
        TRIAGE.enqueue("alerts")
