from functools import partial

from celery import shared_task

from approvals import work
from incidents.services.pauses import record_failure
from incidents.services.tasks import TELL_EMAIL


@shared_task(name=TELL_EMAIL)
def tell_email(work_id: int) -> None:
    from incidents.channels.mail.telling import tell

    work.run(TELL_EMAIL, work_id, tell, give_up=partial(record_failure, "email.fail"))
