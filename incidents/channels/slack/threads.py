"""What each channel's thread on a topic should hold by now."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.leases import Lease
from approvals.models import Plan, PlanState
from incidents.channels.slack import notes
from incidents.channels.slack.client import setting
from incidents.channels.slack.heads import incident_head, outage_head
from incidents.channels.slack.pauses import calling_slack
from incidents.channels.slack.plan_replies import plan_reply
from incidents.channels.slack.sending import SYSTEM, Thread
from incidents.models import Incident, Outage, outages
from incidents.models.incidents import incident_id
from incidents.models.slack import SlackMessage
from incidents.policy import load_policy
from incidents.policy.routing import RoutingPolicy
from incidents.services.routing import audience, backup, is_news

# What ended longer ago than this starts no thread.
STALE = timedelta(days=1)


def tell(lease: Lease) -> None:
    if not setting("SLACK_BOT_TOKEN"):
        return
    policy = load_policy().routing
    with calling_slack():
        if (number := incident_id(lease.key)) is None:
            _tell_outage(lease, policy)
        # A refused attempt on an incident that does not exist has its topic too.
        elif incident := Incident.objects.select_related("diagnosis", "impact", "assignee").filter(pk=number).first():
            _tell_incident(lease, incident, policy)


def give_up(topic: str, reason: str) -> None:
    # Under another topic, or the entry would ask for this work again.
    audit.record(SYSTEM, "slack.fail", topic, topic="slack", after={"reason": reason})


def _tell_outage(lease: Lease, policy: RoutingPolicy) -> None:
    outage = Outage.objects.get(pk=int(lease.key.removeprefix(outages.KEY_PREFIX)))
    routed = audience(policy, None).slack if _is_recent(outage.ended_at) else ()
    for route in dict.fromkeys([*routed, *_begun(lease)]):
        Thread(lease, route).show(SlackMessage.HEAD, outage_head(outage))


def _tell_incident(lease: Lease, incident: Incident, policy: RoutingPolicy) -> None:
    plans = Plan.objects.filter(topic=incident.key).order_by("pk")
    is_waiting = Q(state=PlanState.PENDING, expires_at__gt=timezone.now())
    waiting = list(plans.filter(is_waiting))
    worth_a_thread = waiting or (is_news(incident) and _is_recent(incident.resolved_at))
    routed = list(audience(policy, incident).slack if worth_a_thread else ())
    reminders, escalations = (list(notes.nudges(action, waiting)) for action in ("plan.remind", "plan.escalate"))
    backups = backup(policy, incident).slack if escalations else ()
    routes = list(dict.fromkeys([*routed, *backups, *_begun(lease)]))
    if not routes:
        return
    head = incident_head(incident)
    for route in routes:
        thread = Thread(lease, route)
        if not thread.show(SlackMessage.HEAD, head):
            # The fallback hears of what a routed channel cannot be told.
            if route in routed and (fallback := policy.fallback.slack) and fallback not in routed:
                routed.append(fallback)
                routes.extend([] if fallback in routes[routes.index(route) :] else [fallback])
            continue
        for entry, note in notes.progress(incident, thread.head.created_at):
            thread.show(f"entry:{entry.pk}", note)
        unsettled = [name for name, row in thread.rows.items() if name.startswith("plan:") and not row.final]
        for plan in plans.filter(is_waiting | Q(pk__in=[int(name.removeprefix("plan:")) for name in unsettled])):
            thread.show(plan.key, plan_reply(plan, policy.slack))
        for entry, note in (*(reminders if route in routed else ()), *(escalations if route in backups else ())):
            thread.show(f"entry:{entry.pk}", note)


def _begun(lease: Lease) -> list[str]:
    """A thread is kept up to date even when the incident is since routed elsewhere."""
    heads = SlackMessage.objects.filter(topic=lease.key, name=SlackMessage.HEAD).exclude(ts="", unsure_since=None)
    return list(heads.order_by("pk").values_list("route", flat=True))


def _is_recent(end: datetime | None) -> bool:
    return end is None or end > timezone.now() - STALE
