"""Which pages an incident has, and following what people did to them in PagerDuty."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q, QuerySet

from approvals.actors import Actor, Channel
from approvals.canonical import storable_text
from approvals.locks import lock
from incidents.core.services.incidents import acknowledge, lock_incident, resolve
from incidents.integrations.pagerduty.services.client import Unavailable
from incidents.integrations.pagerduty.source import PAGERDUTY
from incidents.models import Incident
from incidents.models.incidents import KEY_PREFIX, incident_id
from incidents.models.pagerduty import Page, PageNote
from incidents.notifications.services.pauses import pause, paused, resume

REST = "pagerduty"
# Every note of ours begins so, and so is never a command.
SIGNATURE = "Headwater: "
MAX_NOTE_LENGTH = 4000


def lock_pages() -> None:
    """Take this before locking any incident's row."""
    lock("pagerduty")


def pages_of(incident: Incident) -> QuerySet[Page]:
    """Its own, its alerts', and those of the incidents merged into it. Escalations are apart."""
    topics = [f"{KEY_PREFIX}{pk}" for pk in (incident.pk, *incident.merged.values_list("pk", flat=True))]
    alerts = incident.alerts.filter(source=PAGERDUTY.name).values("pk")
    return Page.objects.filter(Q(topic__in=topics, plan=None) | Q(alert__in=alerts)).order_by("pk")


def incident_of(page: Page) -> Incident | None:
    """None for an outage's page, and while its alert is being traced or is in the inbox."""
    number = page.alert.incident_id if page.alert else incident_id(page.topic)
    incident = Incident.objects.filter(pk=number or 0).first()
    return incident and (incident.merged_into or incident)


def apply_page_changes(incident_number: int) -> None:
    """Applies to the incident what people did to its pages. The caller holds `lock_pages`.

    Acknowledging any page acknowledges the incident. It is resolved only once no page is open.
    """
    incident = lock_incident(incident_number)
    if incident.merged_into_id:
        return
    pages = list(pages_of(incident))
    moved = sorted((page for page in pages if page.moved_by), key=lambda page: page.changed_at)
    Page.objects.filter(pk__in=[page.pk for page in moved]).update(moved_by="")
    if moved and incident.is_active:
        _resolve_or_acknowledge(incident, pages, moved)


def _resolve_or_acknowledge(incident: Incident, pages: list[Page], moved: list[Page]) -> None:
    if not any(page.is_open for page in pages):
        resolve(Actor.outside(moved[-1].moved_by, Channel.PAGERDUTY), incident.pk, "Resolved in PagerDuty.")
    elif first := next((page for page in moved if page.status == Page.Status.ACKNOWLEDGED), None):
        acknowledge(Actor.outside(first.moved_by, Channel.PAGERDUTY), incident.pk, "Acknowledged in PagerDuty.")


def leave_note(page: Page, about: str, text: str) -> None:
    content = storable_text(SIGNATURE + text)[:MAX_NOTE_LENGTH]
    PageNote.objects.bulk_create([PageNote(page=page, about=about, content=content)], ignore_conflicts=True)


@contextmanager
def rate_limited(name: str) -> Iterator[None]:
    """Wraps requests that share a rate limit. After one fails, all raise Unavailable for a while, without a call."""
    if wait := paused(name):
        raise Unavailable(str(wait), wait.delay)
    try:
        yield
    except Unavailable as error:
        error.wait = pause(name, str(error), error.wait)
        raise
    resume(name)
