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
    """Of every route that takes it. What none of them names comes from the fallback, as it does for an outage."""
    own = _together(routes(policy, about))
    fallback = _together([policy.fallback])
    told = own if own.slack or own.email else fallback
    return Audience(slack=told.slack, email=told.email, pagerduty=own.pagerduty or fallback.pagerduty or DEFAULT_KEY)


def backup(policy: RoutingPolicy, incident: Incident) -> Audience:
    """Whom a plan that has waited too long goes to. It may be nobody."""
    return _together([one.backup for one in routes(policy, incident) if one.backup] or [policy.backup or Destination()])


def routes(policy: RoutingPolicy, about: Incident | Notice | None) -> list[Route]:
    if about is None:
        return []
    return [one for one in policy.routes if _fits(one.owners, about.owners) and _fits(one.domains, about.domains)]


def is_news(incident: Incident) -> bool:
    """Whether there is anything to tell yet. Until it is traced it may be part of another incident, or an outage."""
    if incident.state == State.MERGED:
        return False
    if incident.diagnosis_id is not None:
        return True
    return incident.state == State.FAILED and incident.error_code != CatalogUnavailable.code


def deserves_page(policy: RoutingPolicy, incident: Incident) -> bool:
    """Whoever opened an incident by hand is awake already, unless they or an alert have since said it is severe."""
    if not is_news(incident) or not incident.is_active or incident.acknowledged_at:
        return False
    if incident.state == State.HEALTHY and not incident.severity_set_by:
        return False
    if not (incident.automatic or incident.severity_set_by or incident.alerts.exists()):
        return False
    least = next((one.page_from for one in routes(policy, incident) if one.page_from), policy.page_from)
    return at_least(incident.severity, least)


def reopened_at(incident: Incident, *, or_relapsed: bool = False) -> datetime | None:
    actions = [INCIDENT_REOPEN, *([INCIDENT_RELAPSE] if or_relapsed else [])]
    entries = AuditEntry.objects.filter(topic=incident.key, action__in=actions)
    return entries.order_by("-id").values_list("at", flat=True).first()


def page_must_wait(policy: RoutingPolicy, incident: Incident, now: datetime) -> bool:
    quiet = next((one.quiet_hours for one in routes(policy, incident) if one.quiet_hours), policy.quiet_hours)
    hushed = quiet is not None and quiet.cover(now) and not at_least(incident.severity, quiet.except_from)
    return hushed or incident.is_snoozed(now)


def at_least(severity: str, least: str) -> bool:
    order: Sequence[str] = SEVERITIES
    return order.index(severity) <= order.index(least)


def _fits(listed: Sequence[str], urns: Sequence[str]) -> bool:
    known = {form.casefold() for urn in urns for form in (urn, name_of(urn))}
    return not listed or not known.isdisjoint(name.casefold() for name in listed)


def _together(destinations: Iterable[Destination]) -> Audience:
    found = list(destinations)
    return Audience(
        slack=tuple(dict.fromkeys(one.slack for one in found if one.slack)),
        email=tuple(dict.fromkeys(address for one in found for address in one.email)),
        pagerduty=next((one.key_variable for one in found if one.pagerduty), ""),
    )
