"""What a PagerDuty webhook changes. Events may repeat, come late, or echo what Headwater itself did."""

from collections.abc import Callable, Sequence
from functools import partial

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor, Channel
from approvals.leases import Lease
from approvals.models import Work
from approvals.work import PassingFault
from incidents.alerts.services.deduplication import diagnose_again
from incidents.alerts.services.deliveries import read_delivery
from incidents.alerts.services.receiving import receive_alerts
from incidents.alerts.source import Incoming
from incidents.core.services.incidents import reopen
from incidents.core.services.policy import current_policy
from incidents.integrations.pagerduty.events import PAGERDUTY_FAIL, PAGERDUTY_HEAR
from incidents.integrations.pagerduty.intake.alerts import as_alert, facts
from incidents.integrations.pagerduty.intake.events import Event, Json, part, read_event, text
from incidents.integrations.pagerduty.services.client import Refused, Rest, Unavailable
from incidents.integrations.pagerduty.services.commands import Note, obey
from incidents.integrations.pagerduty.services.pages import REST, follow_pages, incident_of, lock_pages, paced
from incidents.integrations.pagerduty.source import PAGERDUTY
from incidents.models import Alert, Delivery
from incidents.models.pagerduty import DEDUP_PREFIX, Page
from incidents.policy.routing import RoutingPolicy

Status = Page.Status
STATUSES = {
    "incident.triggered": Status.TRIGGERED,
    "incident.reopened": Status.TRIGGERED,
    "incident.acknowledged": Status.ACKNOWLEDGED,
    "incident.resolved": Status.RESOLVED,
}
MERGE = "merge_resolve_reason"
# An alert without its details is better than one that waits for them.
TRIES_FOR_DETAILS = 5


def read_webhook(lease: Lease) -> None:
    read_delivery(lease, read)


def read(delivery: Delivery) -> Callable[[], object]:
    event = read_event(bytes(delivery.body))
    if event is None:
        return lambda: {"ignored": "It is not a V3 webhook's JSON."}
    if event.incident and event.type == "incident.annotated":
        whole = text(event.data, "content") if not event.data.get("trimmed") else ""
        note = Note(f"event:{delivery.pk}", event.incident, event.user_id, event.agent, whole)
        return partial(obey, current_policy().routing.pagerduty, note)
    if not event.incident or event.type not in STATUSES:
        about = {name: value for name, value in facts(event).items() if value}
        return lambda: {"ignored": f"{event.type[:100]} changes nothing.", "incident": event.incident, **about}
    return partial(_follow, current_policy().routing, event, _alerts(delivery, event))


def _alerts(delivery: Delivery, event: Event) -> list[Json]:
    rest = Rest()
    known = Page.objects.filter(Q(remote_id=event.incident) | _triggered_by_us(event, []))
    needless = known.exclude(dedup_key="") if STATUSES[event.type] == Status.TRIGGERED else known
    if not rest.configured or needless.exists():
        return []
    try:
        with paced(REST):
            return rest.alerts(event.incident)
    except (Refused, Unavailable) as error:
        attempts = Work.objects.get(task=delivery.task, key=str(delivery.pk)).attempts
        if isinstance(error, Unavailable) and attempts < min(TRIES_FOR_DETAILS, settings.HEADWATER_RETRY_ATTEMPTS):
            raise PassingFault(str(error)) from None
        reason = f"Incident {event.incident} was read without its custom details. {error}"
        audit.record(Actor.system(), PAGERDUTY_FAIL, f"delivery:{delivery.pk}", after={"reason": reason})
        return []


def _our_keys(event: Event, alerts: Sequence[Json]) -> list[str]:
    keys = [text(event.data, "incident_key"), *(text(alert, "alert_key") for alert in alerts)]
    return [key for key in keys if key.startswith(DEDUP_PREFIX)]


def _triggered_by_us(event: Event, alerts: Sequence[Json]) -> Q:
    if keys := _our_keys(event, alerts):
        return Q(dedup_key__in=keys)
    # An event need not carry the key. Our titles begin with the incident's number.
    return Q(title=text(event.data, "title"), remote_id="") & ~Q(dedup_key="") & ~Q(status=Status.RESOLVED)


def _follow(policy: RoutingPolicy, event: Event, alerts: Sequence[Json]) -> object:
    lock_pages()
    Page.objects.filter(_triggered_by_us(event, alerts), remote_id="").update(remote_id=event.incident)
    pages = list(Page.objects.filter(remote_id=event.incident).order_by("pk"))
    if not pages and _our_keys(event, alerts):
        return {"ignored": "Another Headwater triggered it, or it repeats one of our pages."}
    pages = pages or [Page.objects.create(remote_id=event.incident, title=text(event.data, "title"))]
    successor = text(part(event.data, "resolve_reason", "incident"), "id")[:64]
    if event.type == "incident.resolved" and successor and part(event.data, "resolve_reason").get("type") == MERGE:
        Page.objects.filter(remote_id=event.incident).update(remote_id=successor)
        return {"merged_into": successor}
    ours = any(page.dedup_key for page in pages)
    changed = [page for page in pages if _take(page, event)]
    if not ours and _is_new_alert(pages[0], event, changed=pages[0] in changed):
        _fire(pages[0], event, alerts, policy)
    for page in changed:
        _pass_on(page, event)
    # Last, since triage locks incidents first and its row of work second.
    for page in pages:
        if page.firing and page.status == Status.RESOLVED and event.type == "incident.resolved":
            _end(page, event)
    return {"incident": event.incident, "status": pages[0].status}


def _take(page: Page, event: Event) -> bool:
    """Whether the event changes the page's status. An echo of our own change does not."""
    status = STATUSES[event.type]
    reopens = event.type == "incident.reopened"
    if event.at and page.heard_at and event.at < page.heard_at:
        return False
    if page.status == Status.RESOLVED and status != Status.RESOLVED and not reopens:
        return False
    if status == Status.TRIGGERED and page.status != Status.UNSENT and not reopens:
        return False
    page.heard_at, changes = event.at or page.heard_at, page.status != status
    if changes:
        page.status = status
        page.changed_at = timezone.now()
        counts = status == Status.ACKNOWLEDGED or (status == Status.RESOLVED and event.user_id)
        page.moved_by = (event.agent or "unknown") if counts and not page.plan_id else ""
    if changes and reopens:
        # Its alert stays resolved, so events under its dedup key no longer reach it.
        page.key_variable = ""
    page.save()
    return changes


def _is_new_alert(page: Page, event: Event, *, changed: bool) -> bool:
    if event.type == "incident.reopened":
        return page.is_open and (changed or not page.firing)
    return event.type == "incident.triggered" and page.is_open and page.alert_id is None


def _fire(page: Page, event: Event, alerts: Sequence[Json], policy: RoutingPolicy) -> None:
    identity = f"{event.incident}/{page.alert_id}" if page.alert_id else event.incident
    sender = Actor.outside("", Channel.PAGERDUTY)
    receive_alerts(sender, PAGERDUTY.name, [as_alert(event, alerts, identity, policy.rules)])
    page.alert = Alert.objects.get(sender=sender.name, external_id=identity, status=Alert.Status.FIRING)
    page.firing = True
    page.save()


def _end(page: Page, event: Event) -> None:
    assert page.alert is not None
    fired = page.alert
    ending = Incoming(
        asset=fired.asset, title=fired.title, url=fired.url, at=event.at, id=fired.external_id, status="resolved"
    )
    receive_alerts(Actor.outside("", Channel.PAGERDUTY), PAGERDUTY.name, [ending])
    Page.objects.filter(pk=page.pk).update(firing=False)


def _pass_on(page: Page, event: Event) -> None:
    incident = incident_of(page)
    if event.type == "incident.triggered" or incident is None:
        return
    actor = Actor.outside(event.agent, Channel.PAGERDUTY)
    summary = f"PagerDuty's incident {event.incident} was {event.type.removeprefix('incident.')}."
    audit.record(actor, PAGERDUTY_HEAR, page.key, topic=incident.key, after={"summary": summary})
    if page.plan_id:
        return
    if page.dedup_key and event.type == "incident.reopened" and not incident.is_active:
        reopen(actor, incident.pk, "Reopened in PagerDuty.")
    elif page.dedup_key and page.status == Status.RESOLVED and not page.moved_by:
        # A timeout closed it, which says nothing about the data.
        diagnose_again([incident.pk])
    follow_pages(incident.pk)
