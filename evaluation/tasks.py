from functools import partial

from celery import shared_task

from approvals import work
from evaluation.runs import EVALUATE, fail_run, take_turn


@shared_task(name=EVALUATE)
def evaluate(work_id: int) -> None:
    # Here, so that the other queues' workers load neither the sandbox nor DataHub's SDK.
    from evaluation.grading.runner import run_case

    work.run(EVALUATE, work_id, partial(take_turn, run_case=run_case), give_up=fail_run, attempts=3)
