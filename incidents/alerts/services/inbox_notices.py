"""Telling the fallback that alerts wait in the inbox: once for each thing they are about, and many in one notice."""

from datetime import timedelta

from django.db.models import Count, Min
from django.utils import timezone

from approvals.leases import Lease
from approvals.work import NotYet
from incidents.alerts.events import INBOX_NOTICE
from incidents.integrations.slack.source import SLACK
from incidents.models import Alert, Cursor
from incidents.notifications.services.notices import Notice, give_notice

PAUSE = timedelta(minutes=15)
MOST_NAMED = 5
ADVICE = "Nothing is diagnosed or paged for an alert until someone assigns its asset."


def announce(lease: Lease) -> None:
    cursor = Cursor.objects.filter(name="inbox").first()
    if cursor and (wait := cursor.changed_at + PAUSE - timezone.now()) > timedelta(0):
        raise NotYet("The last notice is too recent.", wait)
    groups = Alert.objects.filter(state=Alert.State.INBOX).exclude(source=SLACK.name).values("about")
    # Whoever typed one in Slack was answered there. One with an incident was told of as that incident's failure.
    untold = groups.annotate(first=Min("pk"), incidents=Count("incident")).filter(incidents=0)
    waiting = sorted(untold.values_list("first", flat=True))
    if not (new := sorted(set(waiting).difference(cursor.value["told"] if cursor else ()))):
        return
    named = Alert.objects.filter(pk__in=new[:MOST_NAMED]).order_by("pk")
    lines = [f"• {(one.asset or one.title)[:200]} (from {one.source})" for one in named]
    notice = Notice(
        title=f"{len(new):,} new {'alert names' if len(new) == 1 else 'alerts name'} no known asset",
        lines=(*lines, *([f"and {len(new) - len(lines):,} more"] if len(new) > len(lines) else []), ADVICE),
        path="/inbox/",
        link="Open the inbox",
    )
    with lease.finish():
        Cursor.objects.update_or_create({"value": {"told": waiting}}, name="inbox")
        give_notice(INBOX_NOTICE, f"alert:{new[0]}", notice)
