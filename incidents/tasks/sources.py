"""The readers load DataHub's SDK, so they are imported where they run."""

from celery import shared_task

from approvals import work
from incidents.services import polling
from incidents.services.deliveries import read_delivery


@shared_task(name=polling.READ_DBT)
def read_dbt(work_id: int) -> None:
    from incidents.intake import dbt

    read_delivery(polling.READ_DBT, work_id, dbt.read)


@shared_task(name=polling.READ_LINEAGE)
def read_lineage(work_id: int) -> None:
    from incidents.intake import openlineage

    read_delivery(polling.READ_LINEAGE, work_id, openlineage.read)


@shared_task(name=polling.FORGET_RUNS)
def forget_runs(work_id: int) -> None:
    work.run(polling.FORGET_RUNS, work_id, polling.forget_runs, give_up=lambda key, reason: None)


@shared_task(name=polling.POLL_DATAHUB)
def poll_datahub(work_id: int) -> None:
    from incidents.intake import datahub

    work.run(polling.POLL_DATAHUB, work_id, datahub.poll, give_up=datahub.give_up)
