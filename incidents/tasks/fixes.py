from celery import shared_task

from approvals import work
from incidents.services.tasks import DRAFT_FIX
from lineage.core.errors import CatalogUnavailable


@shared_task(name=DRAFT_FIX)
def draft_fix(work_id: int) -> None:
    from incidents.services.drafting import fail_draft, run_draft

    work.run(DRAFT_FIX, work_id, run_draft, give_up=fail_draft, passing=(CatalogUnavailable,), attempts=5)
