from celery import shared_task

from approvals import work
from incidents.services.jobs import ATTEMPTS
from incidents.services.tasks import GRADE_MANY, GRADE_TRUST
from lineage.core.errors import CatalogUnavailable


@shared_task(name=GRADE_TRUST)
def grade_trust(work_id: int) -> None:
    from incidents.services.trust.grading import fail_grade, run_grade

    work.run(GRADE_TRUST, work_id, run_grade, give_up=fail_grade, passing=(CatalogUnavailable,), attempts=ATTEMPTS)


@shared_task(name=GRADE_MANY)
def grade_many(work_id: int) -> None:
    from incidents.services.trust.batches import fail_batch, run_batch

    work.run(GRADE_MANY, work_id, run_batch, give_up=fail_batch, passing=(CatalogUnavailable,))
