from contextlib import suppress

from celery import shared_task

from approvals.sweep import sweep as resend_and_expire
from incidents.services.idempotency import forget_old_keys
from incidents.services.news import spread_news
from incidents.services.policy import current_policy
from incidents.services.polling import start_polls
from incidents.services.reminders import remind
from incidents.services.schedules import start_due_rounds, start_triage
from incidents.services.watches import start_due_watches
from lineage.core.errors import InvalidInput


@shared_task(name="headwater.sweep")
def sweep() -> None:
    resend_and_expire()
    forget_old_keys()
    start_triage()
    # A broken policy file is reported by whatever needs it.
    with suppress(InvalidInput):
        policy = current_policy()
        start_due_watches(policy)
        start_due_rounds(policy)
        start_polls(policy.routing)
        remind(policy.routing)
        spread_news(policy.routing)
