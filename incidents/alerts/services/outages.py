"""DataHub being down is one piece of news, and its return lets everything that waited go on."""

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
ONGOING = Outage.objects.filter(ended_at=None)


def begin_outage(reason: str) -> None:
    lock("outage")
    if not ONGOING.exists():
        outage = Outage.objects.create(reason=reason)
        audit.record(SYSTEM, OUTAGE_START, outage.key, after={"reason": reason})


def watch_outage(lease: Lease) -> None:
    """It is over only once what waited has gone through, or a catalog that half works would page again and again."""
    from lineage.gateways.datahub.client import Catalog
    from lineage.gateways.datahub.queries import ME

    try:
        with Catalog(CatalogSettings.for_reading(), load_policy().limits, retries=0) as catalog:
            # /config answers while the stores behind it are down.
            catalog.query(ME)
    except CatalogUnavailable:
        return
    with lease.finish():
        failed = Incident.objects.filter(state=State.FAILED, error_code=CatalogUnavailable.code, provisional=False)
        for incident in failed.select_for_update(no_key=True).order_by("pk"):
            request_diagnosis(SYSTEM, incident)
        lock("outage")
        stuck = Alert.objects.filter(state=Alert.State.NEW, received_at__lt=timezone.now() - timedelta(seconds=30))
        retrying = Incident.objects.filter(state__in=WAITING, created_at__lt=timezone.now() - timedelta(seconds=30))
        for outage in () if stuck.exists() or retrying.exists() else ONGOING.all():
            ONGOING.update(ended_at=timezone.now())
            audit.record(SYSTEM, OUTAGE_END, outage.key)
        TRIAGE.enqueue("alerts")
