from celery import shared_task

from approvals import work
from incidents.services import retention
from incidents.services.tasks import PRUNE_SNAPSHOTS


@shared_task(name=PRUNE_SNAPSHOTS)
def prune_snapshots(work_id: int) -> None:
    # The sweep asks again.
    work.run(PRUNE_SNAPSHOTS, work_id, retention.prune, give_up=lambda key, reason: None)
