from celery import shared_task

from approvals import executor
from approvals.decisions import RUN_PLAN
from incidents.effects.handlers import hooks


@shared_task(name=RUN_PLAN)
def run_plan(work_id: int) -> None:
    with hooks() as handed:
        executor.run_plan(work_id, handed)
