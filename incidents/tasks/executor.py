from celery import shared_task

from approvals import executor
from approvals.decisions import RUN_PLAN


@shared_task(name=RUN_PLAN)
def run_plan(work_id: int) -> None:
    from incidents.core.effects.execution import hooks

    with hooks() as plan_hooks:
        executor.run_plan(work_id, plan_hooks)
