"""Telling the channels what has changed. The audit log is the source, so no service can forget to."""

import os

from django.conf import settings
from django.db.models import QuerySet

from approvals import audit
from approvals.locks import lock
from approvals.models import AuditEntry
from approvals.work import enqueue
from incidents.models import Cursor, incidents, outages
from incidents.policy.routing import RoutingPolicy
from incidents.services.tasks import TELL_EMAIL, TELL_PAGERDUTY, TELL_SLACK

BATCH = 20_000
TOPICS = (incidents.KEY_PREFIX, outages.KEY_PREFIX)


@audit.atomic()
def spread_news(policy: RoutingPolicy) -> None:
    """Each channel has its own row of work for each topic, so that one that is down holds up no other."""
    lock("news")
    # A migration puts it past what an earlier release logged.
    cursor, _ = Cursor.objects.get_or_create(name="news")
    entries = list(since(cursor.value.get("entry", 0)).values_list("id", "topic")[:BATCH])
    if not entries:
        return
    cursor.value = {"entry": entries[-1][0]}
    cursor.save()
    for topic in sorted({topic for _, topic in entries if topic.startswith(TOPICS)}):
        for task in _channels(policy):
            enqueue(task, "messages", topic)


def since(entry: int) -> QuerySet[AuditEntry]:
    """Ids have no gaps and commit in order, so the last one seen is a safe place to go on from."""
    return AuditEntry.objects.filter(id__gt=entry).order_by("id")


def _channels(policy: RoutingPolicy) -> list[str]:
    def given(*names: str) -> bool:
        return any(os.environ.get(name, "").strip() for name in names)

    places = (policy.fallback, policy.backup, *policy.routes, *(route.backup for route in policy.routes))
    routed_keys = any(place and place.pagerduty for place in places)
    configured = {
        TELL_PAGERDUTY: routed_keys or given("PAGERDUTY_ROUTING_KEY", "PAGERDUTY_API_KEY", "PAGERDUTY_WEBHOOK_SECRET"),
        TELL_SLACK: given("SLACK_BOT_TOKEN"),
        TELL_EMAIL: bool(settings.HEADWATER_EMAIL),
    }
    return [task for task, wanted in configured.items() if wanted]
