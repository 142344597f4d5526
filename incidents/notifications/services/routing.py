"""Who hears of an incident, and whether they are woken for it. Every channel asks here."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from approvals.models import AuditEntry
from incidents.alerts.events import INCIDENT_RELAPSE
from incidents.core.events import INCIDENT_REOPEN
from incidents.models import Incident, State
from incidents.notifications.services.notices import Notice
from incidents.policy.routing import Destination, Route, RoutingPolicy
from lineage.core.errors import CatalogUnavailable
from lineage.core.urns import name_of
from lineage.impact.result import SEVERITIES

DEFAULT_KEY = "PAGERDUTY_ROUTING_KEY"


class Audience(Struct, frozen=True, kw_only=True):
    slack: tuple[str, ...] = ()
    email: tuple[str, ...] = ()
    # The environment variable that holds the one routing key.
    pagerduty: str = ""


def audience(policy: RoutingPolicy, about: Incident | Notice | None) -> Audience:
    """Combines every matching route. The fallback fills in what they leave out, and gets outages (`about` is None)."""
    own = _combine(routes(policy, about))
    fallback = _combine([policy.fallback])
    chosen = own if own.slack or own.email else fallback
    return Audience(
        slack=chosen.slack, email=chosen.email, pagerduty=own.pagerduty or fallback.pagerduty or DEFAULT_KEY
    )


def backup_audience(policy: RoutingPolicy, incident: Incident) -> Audience:
    """Whom a plan that has waited too long goes to. It may be nobody."""
    return _combine(
        [route.backup for route in routes(policy, incident) if route.backup] or [policy.backup or Destination()]
    )


def routes(policy: RoutingPolicy, about: Incident | Notice | None) -> list[Route]:
    if about is None:
        return []
    return [
        route
        for route in policy.routes
        if _matches(route.owners, about.owners) and _matches(route.domains, about.domains)
    ]


def is_news(incident: Incident) -> bool:
    """Whether there is anything to tell yet. Until it is traced it may be part of another incident, or an outage."""
    if incident.state == State.MERGED:
        return False
    if incident.diagnosis_id is not None:
        return True
    return incident.state == State.FAILED and incident.error_code != CatalogUnavailable.code


def deserves_page(policy: RoutingPolicy, incident: Incident) -> bool:
    """An incident opened by hand pages only once someone sets its severity or an alert joins it."""
    if not is_news(incident) or not incident.is_active or incident.acknowledged_at:
        return False
    if incident.state == State.HEALTHY and not incident.severity_set_by:
        return False
    if not (incident.automatic or incident.severity_set_by or incident.alerts.exists()):
        return False
    return at_least(incident.severity, _min_severity_to_page(policy, incident))


def _min_severity_to_page(policy: RoutingPolicy, incident: Incident) -> str:
    return next((route.page_from for route in routes(policy, incident) if route.page_from), policy.page_from)


def reopened_at(incident: Incident, *, or_relapsed: bool = False) -> datetime | None:
    actions = [INCIDENT_REOPEN, *([INCIDENT_RELAPSE] if or_relapsed else [])]
    entries = AuditEntry.objects.filter(topic=incident.key, action__in=actions)
    return entries.order_by("-id").values_list("at", flat=True).first()


def page_must_wait(policy: RoutingPolicy, incident: Incident, now: datetime) -> bool:
    quiet = next((route.quiet_hours for route in routes(policy, incident) if route.quiet_hours), policy.quiet_hours)
    in_quiet_hours = quiet is not None and quiet.cover(now) and not at_least(incident.severity, quiet.except_from)
    return in_quiet_hours or incident.is_snoozed(now)


def at_least(severity: str, least: str) -> bool:
    order: Sequence[str] = SEVERITIES
    return order.index(severity) <= order.index(least)


def _matches(listed: Sequence[str], urns: Sequence[str]) -> bool:
    spellings = {form.casefold() for urn in urns for form in (urn, name_of(urn))}
    return not listed or not spellings.isdisjoint(name.casefold() for name in listed)


def _combine(destinations: Iterable[Destination]) -> Audience:
    listed = list(destinations)
    return Audience(
        slack=tuple(dict.fromkeys(destination.slack for destination in listed if destination.slack)),
        email=tuple(dict.fromkeys(address for destination in listed for address in destination.email)),
        pagerduty=next((destination.key_variable for destination in listed if destination.pagerduty), ""),
    )
