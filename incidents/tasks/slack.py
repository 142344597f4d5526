from celery import shared_task

from approvals import work
from incidents.channels.slack.client import Unanswered
from incidents.services.slack_requests import ANSWER_SLACK
from incidents.services.tasks import TELL_SLACK
from lineage.core.errors import InvalidInput


@shared_task(name=TELL_SLACK)
def tell_slack(work_id: int) -> None:
    from incidents.channels.slack import threads

    # InvalidInput is a policy file that someone is in the middle of editing.
    work.run(TELL_SLACK, work_id, threads.tell, give_up=threads.give_up, passing=(InvalidInput,))


@shared_task(name=ANSWER_SLACK)
def answer_slack(work_id: int) -> None:
    from incidents.channels.slack import answers

    work.run(ANSWER_SLACK, work_id, answers.answer, give_up=answers.give_up, passing=(Unanswered, InvalidInput))
