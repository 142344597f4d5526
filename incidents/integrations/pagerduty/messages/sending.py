"""One run's requests to PagerDuty. A fault is audited once and tried again, and stops nothing else."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.work import NotYet, describe
from incidents.core.services.incidents import locked
from incidents.integrations.pagerduty.events import (
    PAGERDUTY_ACKNOWLEDGE,
    PAGERDUTY_DELAY,
    PAGERDUTY_FAIL,
    PAGERDUTY_NOTE,
    PAGERDUTY_PAGE,
    PAGERDUTY_REOPEN,
    PAGERDUTY_RESOLVE,
)
from incidents.integrations.pagerduty.messages.events import Trigger
from incidents.integrations.pagerduty.services.client import (
    UNREACHABLE,
    PagerDutyError,
    Refused,
    Rest,
    Unavailable,
    send_event,
)
from incidents.integrations.pagerduty.services.pages import REST, lock_pages, paced
from incidents.models.incidents import incident_id
from incidents.models.pagerduty import Page, PageNote
from incidents.notifications.services.pauses import TURN_SECONDS
from incidents.policy.routing import RoutingPolicy

SYSTEM = Actor.system()
Status = Page.Status
VERBS: dict[str, str] = {Status.TRIGGERED: "trigger", Status.ACKNOWLEDGED: "acknowledge", Status.RESOLVED: "resolve"}
STATUS_EVENTS: dict[str, str] = {
    Status.TRIGGERED: PAGERDUTY_REOPEN,
    Status.ACKNOWLEDGED: PAGERDUTY_ACKNOWLEDGE,
    Status.RESOLVED: PAGERDUTY_RESOLVE,
}
AFTER_REFUSAL = timedelta(minutes=5)
# For notes and changes of status. A page is tried for as long as it is wanted.
PATIENCE = timedelta(days=1)


class Sender:
    def __init__(self, lease: Lease, policy: RoutingPolicy) -> None:
        self.lease = lease
        self.policy = policy
        self.topic = lease.key
        self.rest = Rest(policy.pagerduty.from_email)
        self.waits: list[NotYet] = []
        # From before anything is read, so that what happens during the run counts as later than what it sends.
        self.now = timezone.now()
        self._turn_ends = time.monotonic() + TURN_SECONDS

    def trigger(self, dedup_key: str, key_variable: str, event: tuple[str, Trigger], **facts: object) -> None:
        title, body = event
        with self.lease.commit():
            lock_pages()
            # Under its lock, so that either the merge is seen here, or this page is seen by its successor.
            if "plan" not in facts and (number := incident_id(self.topic)) and not locked(number).is_active:
                return
            page, _ = Page.objects.get_or_create({"topic": self.topic, **facts}, dedup_key=dedup_key)
            if page.status != Status.UNSENT:
                return
            # After a timeout the first key may have it, and only that key can resolve it.
            if not page.error.startswith(UNREACHABLE):
                page.key_variable = key_variable
            page.title = title
            page.save()
        if self._attempt(page, "page", lambda: self._event(page, "trigger", **body)):
            self._moved(page, Status.TRIGGERED, PAGERDUTY_PAGE, title)

    def move(self, page: Page, status: str) -> None:
        def by_rest() -> None:
            with paced(REST):
                self.rest.set_status(page.remote_id, status)

        if page.status == status or not (page.key_variable or self.rest.configured):
            return
        verb = "reopen" if status == Status.TRIGGERED else VERBS[status]
        if self._attempt(page, verb, (lambda: self._event(page, verb)) if page.key_variable else by_rest):
            self._moved(page, status, STATUS_EVENTS[status], page.title)
        elif verb != "reopen" and self._abandoned(page, verb):
            Page.objects.filter(pk=page.pk).update(status=status, changed_at=self.now, error="", failing_since=None)

    def send_notes(self, page: Page) -> None:
        for note in page.notes.filter(done=False).order_by("pk") if self.rest.configured else ():
            if not page.remote_id and page.status == Status.RESOLVED:
                page.notes.update(done=True)
                return
            if self._attempt(note, "note", partial(self._add, page, note)):
                with self.lease.commit():
                    page.notes.filter(pk=note.pk).update(done=True, error="")
                    self._record(PAGERDUTY_NOTE, page.key, summary=note.content.partition("\n")[0])
            elif self._abandoned(note, "note"):
                page.notes.filter(pk=note.pk).update(done=True)
            else:
                return

    def _event(self, page: Page, action: str, **body: object) -> None:
        with paced(f"{REST}:{page.key_variable}"):
            send_event(page.key_variable, action, page.dedup_key, **body)

    def _add(self, page: Page, note: PageNote) -> None:
        with paced(REST):
            if not page.remote_id:
                page.remote_id = self.rest.incident_of(page.dedup_key)
                Page.objects.filter(pk=page.pk, remote_id="").update(remote_id=page.remote_id)
            if page.remote_id and not (note.tried and note.content in self.rest.notes(page.remote_id)):
                page.notes.filter(pk=note.pk).update(tried=True)
                self.rest.add_note(page.remote_id, note.content)
        if not page.remote_id:
            age = self.now - note.created_at
            if age < AFTER_REFUSAL:
                raise NotYet("PagerDuty has yet to open its incident.", max(age, timedelta(seconds=3)))
            raise Refused("PagerDuty took the event but shows no incident. Is the service in maintenance?")

    def _attempt(self, row: Page | PageNote, what: str, send: Callable[[], None]) -> bool:
        try:
            if time.monotonic() > self._turn_ends:
                raise NotYet("Other messages have their turn.", timedelta(seconds=1))
            send()
        except NotYet as wait:
            self.waits.append(wait)
        except PagerDutyError as error:
            reason = describe(error)
            passing = isinstance(error, Unavailable)
            self.waits.append(NotYet(reason, error.wait if isinstance(error, Unavailable) else AFTER_REFUSAL))
            with self.lease.commit():
                if not row.error or (not passing and reason != row.error):
                    self._record(PAGERDUTY_DELAY, _subject(row), reason=f"Could not {_deed(what)} yet. {reason}")
                row.error, row.failing_since = reason, row.failing_since or self.now
                row.save(update_fields=["error", "failing_since"])
        else:
            return True
        return False

    def _abandoned(self, row: Page | PageNote, what: str) -> bool:
        if row.failing_since is None or self.now - row.failing_since < PATIENCE:
            return False
        with self.lease.commit():
            self._record(PAGERDUTY_FAIL, _subject(row), reason=f"Could not {_deed(what)} for a day. {row.error}")
        return True

    def _moved(self, page: Page, status: str, action: str, summary: str) -> None:
        with self.lease.commit():
            lock_pages()
            row = Page.objects.filter(pk=page.pk)
            row.update(error="", failing_since=None)
            # Its webhooks may have been read meanwhile, and they know better.
            row.filter(status=page.status).update(status=status, changed_at=self.now)
            if page.status == Status.RESOLVED:
                row.update(heard_at=self.now)
            self._record(action, page.key, summary=summary)
        page.refresh_from_db()

    def _record(self, action: str, subject: str, **after: str) -> None:
        audit.record(SYSTEM, action, subject, topic=self.topic, after=after)


def _subject(row: Page | PageNote) -> str:
    return row.key if isinstance(row, Page) else row.page.key


def _deed(what: str) -> str:
    return {"page": "page", "note": "add a note"}.get(what, f"{what} the page")
