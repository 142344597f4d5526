from contextlib import suppress

from celery import shared_task

from approvals.sweep import sweep as resend_and_expire
from incidents.services.idempotency import forget_old_keys
from incidents.services.policy import current_policy
from incidents.services.schedules import start_due_rounds
from incidents.services.watches import start_due_watches
from lineage.core.errors import InvalidInput


@shared_task(name="headwater.sweep")
def sweep() -> None:
    resend_and_expire()
    forget_old_keys()
    # A broken policy file is reported by whatever needs it.
    with suppress(InvalidInput):
        policy = current_policy()
        start_due_watches(policy)
        start_due_rounds(policy)
