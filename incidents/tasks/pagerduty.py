from functools import partial

from celery import shared_task

from approvals import work
from incidents.services.deliveries import read_delivery
from incidents.services.pagerduty_pages import READ_PAGERDUTY
from incidents.services.pauses import record_failure
from incidents.services.tasks import TELL_PAGERDUTY


@shared_task(name=TELL_PAGERDUTY)
def tell_pagerduty(work_id: int) -> None:
    from incidents.channels.pagerduty.telling import tell

    work.run(TELL_PAGERDUTY, work_id, tell, give_up=partial(record_failure, "pagerduty.fail"))


@shared_task(name=READ_PAGERDUTY)
def read_pagerduty(work_id: int) -> None:
    from incidents.intake.pagerduty import read

    read_delivery(READ_PAGERDUTY, work_id, read)
