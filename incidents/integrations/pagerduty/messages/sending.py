"""One run's requests to PagerDuty. A fault is audited once and tried again, and stops nothing else."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.work import NotYet, describe_error
from incidents.core.services.incidents import lock_incident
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
from incidents.integrations.pagerduty.services.pages import REST, lock_pages, rate_limited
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
RETRY_AFTER_REFUSAL = timedelta(minutes=5)
# For notes and changes of status. A page is tried for as long as it is wanted.
GIVE_UP_AFTER = timedelta(days=1)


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

    def trigger(self, dedup_key: str, key_variable: str, event: tuple[str, Trigger], **fields: object) -> None:
        title, body = event
        with self.lease.commit():
            lock_pages()
            # Under its lock, so that either the merge is seen here, or this page is seen by its successor.
            if "plan" not in fields and (number := incident_id(self.topic)) and not lock_incident(number).is_active:
                return
            page, _ = Page.objects.get_or_create({"topic": self.topic, **fields}, dedup_key=dedup_key)
            if page.status != Status.UNSENT:
                return
            # After a timeout the page may exist under the first routing key, and only that key can resolve it.
            if not page.error.startswith(UNREACHABLE):
                page.key_variable = key_variable
            page.title = title
            page.save()
        if self._attempt(page, "page", lambda: self._send_event(page, "trigger", **body)):
            self._record_status(page, Status.TRIGGERED, PAGERDUTY_PAGE, title)

    def move(self, page: Page, status: str) -> None:
        """Acknowledges, resolves or reopens a page."""

        def by_rest() -> None:
            with rate_limited(REST):
                self.rest.set_status(page.remote_id, status)

        if page.status == status or not (page.key_variable or self.rest.configured):
            return
        verb = "reopen" if status == Status.TRIGGERED else VERBS[status]
        if self._attempt(page, verb, (lambda: self._send_event(page, verb)) if page.key_variable else by_rest):
            self._record_status(page, status, STATUS_EVENTS[status], page.title)
        elif verb != "reopen" and self._give_up_if_overdue(page, verb):
            Page.objects.filter(pk=page.pk).update(status=status, changed_at=self.now, error="", failing_since=None)

    def send_notes(self, page: Page) -> None:
        for note in page.notes.filter(done=False).order_by("pk") if self.rest.configured else ():
            if not page.remote_id and page.status == Status.RESOLVED:
                page.notes.update(done=True)
                return
            if self._attempt(note, "note", partial(self._add_note, page, note)):
                with self.lease.commit():
                    page.notes.filter(pk=note.pk).update(done=True, error="")
                    self._record(PAGERDUTY_NOTE, page.key, summary=note.content.partition("\n")[0])
            elif self._give_up_if_overdue(note, "note"):
                page.notes.filter(pk=note.pk).update(done=True)
            else:
                return

    def _send_event(self, page: Page, action: str, **body: object) -> None:
        with rate_limited(f"{REST}:{page.key_variable}"):
            send_event(page.key_variable, action, page.dedup_key, **body)

    def _add_note(self, page: Page, note: PageNote) -> None:
        with rate_limited(REST):
            if not page.remote_id:
                page.remote_id = self.rest.incident_of(page.dedup_key)
                Page.objects.filter(pk=page.pk, remote_id="").update(remote_id=page.remote_id)
            if page.remote_id and not (note.tried and note.content in self.rest.notes(page.remote_id)):
                page.notes.filter(pk=note.pk).update(tried=True)
                self.rest.add_note(page.remote_id, note.content)
        if not page.remote_id:
            age = self.now - note.created_at
            if age < RETRY_AFTER_REFUSAL:
                raise NotYet("PagerDuty has yet to open its incident.", max(age, timedelta(seconds=3)))
            raise Refused("PagerDuty took the event but shows no incident. Is the service in maintenance?")

    def _attempt(self, row: Page | PageNote, action: str, send: Callable[[], None]) -> bool:
        """Whether `send` succeeded. If not, the failure is stored on the row, and a retry is added to `waits`."""
        try:
            if time.monotonic() > self._turn_ends:
                raise NotYet("Other messages have their turn.", timedelta(seconds=1))
            send()
        except NotYet as wait:
            self.waits.append(wait)
        except PagerDutyError as error:
            reason = describe_error(error)
            is_transient = isinstance(error, Unavailable)
            self.waits.append(NotYet(reason, error.wait if isinstance(error, Unavailable) else RETRY_AFTER_REFUSAL))
            with self.lease.commit():
                if not row.error or (not is_transient and reason != row.error):
                    self._record(
                        PAGERDUTY_DELAY, _subject(row), reason=f"Could not {_describe_action(action)} yet. {reason}"
                    )
                row.error = reason
                row.failing_since = row.failing_since or self.now
                row.save(update_fields=["error", "failing_since"])
        else:
            return True
        return False

    def _give_up_if_overdue(self, row: Page | PageNote, action: str) -> bool:
        if row.failing_since is None or self.now - row.failing_since < GIVE_UP_AFTER:
            return False
        with self.lease.commit():
            self._record(
                PAGERDUTY_FAIL, _subject(row), reason=f"Could not {_describe_action(action)} for a day. {row.error}"
            )
        return True

    def _record_status(self, page: Page, status: str, action: str, summary: str) -> None:
        with self.lease.commit():
            lock_pages()
            row = Page.objects.filter(pk=page.pk)
            row.update(error="", failing_since=None)
            # If a webhook changed the status meanwhile, that status is newer and stays.
            row.filter(status=page.status).update(status=status, changed_at=self.now)
            if page.status == Status.RESOLVED:
                row.update(heard_at=self.now)
            self._record(action, page.key, summary=summary)
        page.refresh_from_db()

    def _record(self, action: str, subject: str, **after: str) -> None:
        audit.record(SYSTEM, action, subject, topic=self.topic, after=after)


def _subject(row: Page | PageNote) -> str:
    return row.key if isinstance(row, Page) else row.page.key


def _describe_action(action: str) -> str:
    return {"page": "page", "note": "add a note"}.get(action, f"{action} the page")
