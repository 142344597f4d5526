from celery import shared_task

from approvals import work
from incidents.services.tasks import ASSIST, DRAFT_FIX
from lineage.core.errors import CatalogUnavailable


@shared_task(name=DRAFT_FIX)
def draft_fix(work_id: int) -> None:
    from incidents.services.drafting import fail_draft, run_draft

    work.run(DRAFT_FIX, work_id, run_draft, give_up=fail_draft, passing=(CatalogUnavailable,), attempts=5)


@shared_task(name=ASSIST)
def assist(work_id: int) -> None:
    from incidents.assistants import work as assistants

    # A model that fails is not asked again. The second attempt is for a crash, or for the catalog.
    work.run(ASSIST, work_id, assistants.assist, give_up=assistants.give_up, passing=(CatalogUnavailable,), attempts=2)
