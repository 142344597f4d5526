from celery import shared_task

from approvals import work
from incidents.services.tasks import ILLUSTRATE


@shared_task(name=ILLUSTRATE)
def illustrate(work_id: int) -> None:
    from incidents.services.illustrating import draw_picture

    # The page shows the row's error, and asks again when it is next opened.
    work.run(ILLUSTRATE, work_id, draw_picture, give_up=lambda key, reason: None, attempts=2)
