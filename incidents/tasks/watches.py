from celery import shared_task

from approvals import work
from incidents.services.tasks import RUN_WATCH
from incidents.services.watches import record_failure
from lineage.core.errors import CatalogUnavailable


@shared_task(name=RUN_WATCH)
def run_watch(work_id: int) -> None:
    from incidents.services import watching

    work.run(RUN_WATCH, work_id, watching.run_watch, give_up=record_failure, passing=(CatalogUnavailable,), attempts=3)
