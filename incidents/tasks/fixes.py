from celery import shared_task

from approvals import work
from incidents.services.tasks import DRAFT_FIX


@shared_task(name=DRAFT_FIX)
def draft_fix(work_id: int) -> None:
    work.run(DRAFT_FIX, work_id, lambda key: None, give_up=lambda key, reason: None)
