from celery import shared_task

from approvals import work
from incidents.services.tasks import DIAGNOSE, MAP_IMPACT, READ_CONTEXT
from lineage.core.errors import CatalogUnavailable


@shared_task(name=DIAGNOSE)
def diagnose(work_id: int) -> None:
    from incidents.services.diagnosis import fail_diagnosis, run_diagnosis

    work.run(DIAGNOSE, work_id, run_diagnosis, give_up=fail_diagnosis, passing=(CatalogUnavailable,), attempts=5)


@shared_task(name=READ_CONTEXT)
def read_context(work_id: int) -> None:
    from incidents.services.context import add_context

    # The incident is complete without it, and its next diagnosis asks again.
    work.run(READ_CONTEXT, work_id, add_context, give_up=lambda key, reason: None, passing=(CatalogUnavailable,))


@shared_task(name=MAP_IMPACT)
def map_impact(work_id: int) -> None:
    from incidents.services.impact import map_overruled

    # The incident's page says that it has no blast radius.
    work.run(MAP_IMPACT, work_id, map_overruled, give_up=lambda key, reason: None, passing=(CatalogUnavailable,))
