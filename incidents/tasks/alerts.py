from celery import shared_task

from approvals import work
from incidents.services.tasks import ANNOUNCE_INBOX, TRIAGE, WATCH_OUTAGE
from lineage.core.errors import CatalogUnavailable


@shared_task(name=TRIAGE)
def triage(work_id: int) -> None:
    from incidents.services import triage

    work.run(TRIAGE, work_id, triage.triage, give_up=triage.give_up, passing=(CatalogUnavailable,))


@shared_task(name=ANNOUNCE_INBOX)
def announce_inbox(work_id: int) -> None:
    from incidents.services.inbox_notices import announce

    work.run(ANNOUNCE_INBOX, work_id, announce, give_up=lambda key, reason: None)


@shared_task(name=WATCH_OUTAGE)
def watch_outage(work_id: int) -> None:
    from incidents.services import outages

    work.run(WATCH_OUTAGE, work_id, outages.watch_outage, give_up=lambda key, reason: None)
