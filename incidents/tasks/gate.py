from celery import shared_task

from approvals import work
from incidents.services.gate import baselines, verdicts
from incidents.services.tasks import CHECK_GATE, TAKE_BASELINE
from lineage.core.errors import CatalogUnavailable


@shared_task(name=CHECK_GATE)
def check_gate(work_id: int) -> None:
    from incidents.services.gate.reading import run_check

    work.run(CHECK_GATE, work_id, run_check, give_up=verdicts.give_up, passing=(CatalogUnavailable,))


@shared_task(name=TAKE_BASELINE)
def take_baseline(work_id: int) -> None:
    from incidents.services.gate import reading

    work.run(TAKE_BASELINE, work_id, reading.take_baseline, give_up=baselines.give_up, passing=(CatalogUnavailable,))
