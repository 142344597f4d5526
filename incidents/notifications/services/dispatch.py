"""Queueing a task for each channel when something has changed. It reads the audit log, so no service can forget to."""

from django.conf import settings
from django.db.models import QuerySet

from approvals import audit
from approvals.locks import lock
from approvals.models import AuditEntry
from approvals.tasks import Task
from incidents.integrations.email.tasks import TELL_EMAIL
from incidents.integrations.pagerduty.tasks import TELL_PAGERDUTY
from incidents.integrations.slack.tasks import TELL_SLACK
from incidents.models import Cursor, Incident, State, incidents, outages
from incidents.models.incidents import WAITING, incident_id
from incidents.models.mail import Letter
from incidents.models.pagerduty import Page
from incidents.models.slack import SlackMessage
from incidents.notifications.services import notices
from incidents.policy.environment import setting
from incidents.policy.routing import RoutingPolicy

MAX_ENTRIES_PER_SWEEP = 20_000
PAGERDUTY_SETTINGS = ("PAGERDUTY_ROUTING_KEY", "PAGERDUTY_API_KEY", "PAGERDUTY_WEBHOOK_SECRET")
TOPICS = (incidents.KEY_PREFIX, outages.KEY_PREFIX, notices.KEY_PREFIX)


@audit.atomic()
def queue_notifications(policy: RoutingPolicy) -> None:
    """Each channel has its own row of work for each topic, so that one that is down holds up no other."""
    lock("news")
    # A migration puts it past what an earlier release logged.
    cursor, _ = Cursor.objects.get_or_create(name="news")
    entries = list(entries_since(cursor.value.get("entry", 0)).values_list("id", "topic")[:MAX_ENTRIES_PER_SWEEP])
    if not entries:
        return
    cursor.value = {"entry": entries[-1][0]}
    cursor.save()
    topics = {topic for _, topic in entries if topic.startswith(TOPICS)}
    for topic in sorted(topics - _unannounced_provisional_topics(topics), key=_by_number):
        for task in _configured_channels(policy):
            if not (task == TELL_PAGERDUTY and topic.startswith(notices.KEY_PREFIX)):
                task.enqueue(topic)


def entries_since(entry: int) -> QuerySet[AuditEntry]:
    """Ids have no gaps and commit in order, so the last one seen is a safe place to continue from."""
    return AuditEntry.objects.filter(id__gt=entry).order_by("id")


def _by_number(topic: str) -> tuple[str, int, str]:
    """As text, incident 100 would be told before incident 99."""
    return topic.partition(":")[0], len(topic), topic


def _unannounced_provisional_topics(topics: set[str]) -> set[str]:
    """Provisional incidents that no channel has announced. Skipping them saves 50 tasks as a storm begins."""
    ids = [number for number in map(incident_id, topics) if number is not None]
    provisional = Incident.objects.filter(pk__in=ids, provisional=True, diagnosis=None, merged=None)
    keys = {incident.key for incident in provisional.filter(state__in=(*WAITING, State.MERGED)).only("pk")}
    for model in (Page, SlackMessage, Letter):
        keys.difference_update(model.objects.filter(topic__in=keys).values_list("topic", flat=True))
    return keys


def _configured_channels(policy: RoutingPolicy) -> list[Task]:
    routed_keys = any(destination.pagerduty for destination in policy.destinations)
    configured = {
        TELL_PAGERDUTY: routed_keys or any(map(setting, PAGERDUTY_SETTINGS)),
        TELL_SLACK: bool(setting("SLACK_BOT_TOKEN")),
        TELL_EMAIL: bool(settings.HEADWATER_EMAIL),
    }
    return [task for task, wanted in configured.items() if wanted]
