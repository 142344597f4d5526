"""Waiting out a vendor's failure, or quiet hours, without blocking the worker."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.models import AuditEntry, Work
from approvals.work import NotYet, backoff
from incidents.models import Cursor

# A vendor that has recovered is noticed within this time.
MAX_PAUSE = timedelta(minutes=1)
# After this, other topics get their turn.
TURN_SECONDS = 5


def paused(name: str) -> NotYet | None:
    value = Cursor.objects.filter(name=f"pause:{name}").values_list("value", flat=True).first()
    left = datetime.fromisoformat(value["until"]) - timezone.now() if value else timedelta(0)
    return NotYet(value["reason"], left) if value and left > timedelta(0) else None


def pause(name: str, reason: str, wait: timedelta | None = None) -> timedelta:
    """Pauses all calls to the vendor: for `wait`, or else for longer with each failure in a row."""
    cursor, _ = Cursor.objects.get_or_create(name=f"pause:{name}")
    faults = cursor.value.get("faults", 0) + 1
    wait = wait or min(backoff(faults), MAX_PAUSE)
    cursor.value = {"faults": faults, "reason": reason, "until": (timezone.now() + wait).isoformat()}
    cursor.save()
    return wait


def resume(name: str) -> None:
    Cursor.objects.filter(name=f"pause:{name}").delete()


def retry_later(lease: Lease, wait: NotYet) -> None:
    """Like raising `wait`, except that a change to the topic ends the wait: a page must not wait behind a note."""
    if settings.HEADWATER_RETRY_ATTEMPTS < 2 or wait.delay is None:
        raise wait
    with lease.commit(progress=True):
        asked = Work.objects.filter(pk=lease.work.pk, again=True).exists()
    # Work with a spent attempt is what `enqueue` brings forward. The commit above keeps that count at one.
    lease.postpone(timedelta(0) if asked else wait.delay, str(wait), spent=True)


def record_failure(action: str, topic: str, reason: str) -> None:
    """A new audit entry makes the channel try again, so a second failure in a row is not recorded: it would loop."""
    last = AuditEntry.objects.filter(topic=topic).exclude(action__endswith=".fail").order_by("-id").first()
    if not AuditEntry.objects.filter(topic=topic, action=action, id__gt=last.id if last else 0).exists():
        audit.record(Actor.system(), action, topic, after={"reason": reason})
