"""What the sweep starts when its time comes: recalls' next rounds, and comparing DataHub with what we wrote."""

from django.utils import timezone

from approvals import audit
from approvals.work import enqueue
from incidents.models import Incident, Recall
from incidents.policy import Policy
from incidents.services.tasks import FOLLOW_RECALL, RECONCILE

BATCH = 200


@audit.atomic()
def start_due_rounds(policy: Policy) -> None:
    now, free = timezone.now(), Incident.objects.select_for_update(skip_locked=True, no_key=True, of=["self"])
    following = list(free.filter(recall__due_at__lte=now).values_list("pk", flat=True)[:BATCH])
    Recall.objects.filter(incident__in=following).update(due_at=now + policy.recovery.verify_every)
    reconciling = list(free.filter(reconcile_at__lte=now).values_list("pk", flat=True)[:BATCH])
    Incident.objects.filter(pk__in=reconciling).update(reconcile_at=now + policy.recovery.reconcile_every)
    for task, incidents in ((FOLLOW_RECALL, following), (RECONCILE, reconciling)):
        for incident_id in sorted(incidents):
            enqueue(task, "read", incident_id)
