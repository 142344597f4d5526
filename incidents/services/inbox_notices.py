"""Telling the fallback that alerts wait in the inbox: once for each thing they are about, and many in one notice."""

from datetime import timedelta

from django.db.models import Count, Min
from django.utils import timezone
from msgspec import Struct, convert

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.models import AuditEntry
from approvals.work import NotYet
from incidents.models import Alert, Cursor

KEY_PREFIX, ACTION = "inbox:", "inbox.notice"
PAUSE, MOST_NAMED = timedelta(minutes=15), 5


class Notice(Struct, frozen=True):
    count: int
    names: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.count:,} new {'alert names' if self.count == 1 else 'alerts name'} no known asset"

    @property
    def lines(self) -> list[str]:
        more = self.count - len(self.names)
        advice = "Nothing is diagnosed or paged for an alert until someone assigns its asset."
        return [*(f"• {name}" for name in self.names), *([f"and {more:,} more"] if more else []), advice]


def announce(lease: Lease) -> None:
    cursor = Cursor.objects.filter(name="inbox").first()
    if cursor and (wait := cursor.changed_at + PAUSE - timezone.now()) > timedelta(0):
        raise NotYet("The last notice is too recent.", wait)
    groups = Alert.objects.filter(state=Alert.State.INBOX).values("about")
    # One with an incident was told of as that incident's failure.
    untold = groups.annotate(first=Min("pk"), incidents=Count("incident")).filter(incidents=0)
    waiting = sorted(untold.values_list("first", flat=True))
    if not (new := sorted(set(waiting).difference(cursor.value["told"] if cursor else ()))):
        return
    named = Alert.objects.filter(pk__in=new[:MOST_NAMED]).order_by("pk")
    notice = Notice(len(new), tuple(f"{(one.asset or one.title)[:200]} (from {one.source})" for one in named))
    with lease.finish():
        Cursor.objects.update_or_create({"value": {"told": waiting}}, name="inbox")
        audit.record(Actor.system(), ACTION, f"{KEY_PREFIX}{new[0]}", after=notice)


def notice_of(topic: str) -> Notice:
    return convert(AuditEntry.objects.filter(topic=topic, action=ACTION).latest("id").after, Notice)
