"""What the sweep starts when its time comes."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from approvals import audit
from approvals.models import Work
from approvals.models.work import OPEN_WORK
from approvals.tasks import Task
from incidents.alerts.tasks import TRIAGE, WATCH_OUTAGE
from incidents.models import Alert, Incident, Outage, Recall
from incidents.policy import Policy
from incidents.recalls.tasks import FOLLOW_RECALL, RECONCILE

BATCH = 200


@audit.atomic()
def start_due_rounds(policy: Policy) -> None:
    now = timezone.now()
    free = Incident.objects.select_for_update(skip_locked=True, no_key=True, of=["self"])
    following = list(free.filter(recall__due_at__lte=now).values_list("pk", flat=True)[:BATCH])
    Recall.objects.filter(incident__in=following).update(due_at=now + policy.recovery.verify_every)
    reconciling = list(free.filter(reconcile_at__lte=now).values_list("pk", flat=True)[:BATCH])
    Incident.objects.filter(pk__in=reconciling).update(reconcile_at=now + policy.recovery.reconcile_every)
    for task, incidents in ((FOLLOW_RECALL, following), (RECONCILE, reconciling)):
        for incident_id in sorted(incidents):
            task.enqueue(incident_id)


def start_triage() -> None:
    """In a storm an alert is stored without a word to the workers. In an outage, DataHub is asked now and then."""
    if Outage.objects.filter(ended_at=None).exists():
        at_most_every(timedelta(seconds=15), WATCH_OUTAGE, "catalog")
    elif Alert.objects.filter(state=Alert.State.NEW).exists():
        at_most_every(timedelta(0), TRIAGE, "alerts")


def at_most_every(pause: timedelta, task: Task, key: str) -> None:
    """Unlike `enqueue`, it leaves alone work that waits out a backoff."""
    # Finished work keeps the end of its last lease.
    recent = Q(due_at__gt=Now() + settings.HEADWATER_LEASE - pause)
    if not Work.objects.filter(OPEN_WORK | recent, task=task.name, key=key).exists():
        task.enqueue(key)
