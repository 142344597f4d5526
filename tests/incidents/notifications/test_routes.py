"""Who is told, and when they are woken."""

from datetime import datetime

import msgspec
import pytest
from django.utils import timezone

from incidents.models import Incident
from incidents.notifications.services.routing import audience, backup_audience, deserves_page, page_must_wait
from incidents.policy.routing import QuietHours, RoutingPolicy

FINANCE = "urn:li:corpGroup:finance"
ANA = "urn:li:corpuser:ana"
SALES = "urn:li:domain:sales"
POLICY = msgspec.convert(
    {
        "routes": [
            {"owners": ["Finance"], "pagerduty": "${FINANCE}", "slack": "#finance", "page_from": "low"},
            {"domains": [SALES], "pagerduty": "${SALES}", "email": ["s@example.com"], "backup": {"slack": "#leads"}},
            {"owners": [ANA], "domains": ["ml"], "slack": "#ml", "quiet_hours": {"start": "9:00", "end": "10:00"}},
        ],
        "fallback": {"slack": "#data"},
        "backup": {"slack": "#managers"},
        "page_from": "high",
        "quiet_hours": {"start": "22:00", "end": "07:00"},
    },
    RoutingPolicy,
)


def diagnosed(**facts):
    return Incident(**{"state": "diagnosed", "diagnosis_id": 1, "automatic": True, **facts})


@pytest.mark.parametrize(
    ("owners", "domains", "slack", "key", "behind"),
    [
        ([FINANCE], [], ("#finance",), "FINANCE", "#managers"),
        ([], [SALES], (), "SALES", "#leads"),
        ([FINANCE], [SALES], ("#finance",), "FINANCE", "#leads"),
        ([ANA], ["urn:li:domain:ml"], ("#ml",), "PAGERDUTY_ROUTING_KEY", "#managers"),
        ([ANA], [], ("#data",), "PAGERDUTY_ROUTING_KEY", "#managers"),
    ],
)
def test_owners_and_domains_choose_the_routes_and_the_fallback_takes_the_rest(owners, domains, slack, key, behind):
    incident = diagnosed(owners=owners, domains=domains)
    told = audience(POLICY, incident)
    assert (told.slack, told.pagerduty, bool(told.email)) == (slack, key, SALES in domains)
    assert backup_audience(POLICY, incident).slack == (behind,)


@pytest.mark.parametrize(
    ("facts", "pages"),
    [
        ({"severity": "high"}, True),
        ({"severity": "medium"}, False),
        ({"severity": "low", "owners": [FINANCE]}, True),
        ({"severity": "critical", "state": "healthy"}, False),
        ({"severity": "critical", "state": "resolved"}, False),
        ({"severity": "critical", "state": "failed", "diagnosis_id": None, "error_code": "catalog_unavailable"}, False),
    ],
)
def test_a_page_takes_a_severity_at_its_routes_threshold(facts, pages):
    assert deserves_page(POLICY, diagnosed(**facts)) == pages


@pytest.mark.parametrize(
    ("zone", "moment", "quiet"),
    [
        ("UTC", "2026-01-10T21:59Z", False),
        ("UTC", "2026-01-10T22:00Z", True),
        ("UTC", "2026-01-11T06:59Z", True),
        ("UTC", "2026-01-11T07:00Z", False),
        ("Asia/Kolkata", "2026-01-10T16:30Z", True),
        ("Europe/Berlin", "2026-03-28T05:30Z", True),
        ("Europe/Berlin", "2026-03-29T05:30Z", False),
    ],
)
def test_quiet_hours_cross_midnight_and_follow_their_zones_clock(zone, moment, quiet):
    assert QuietHours("22:00", "07:00", zone).cover(datetime.fromisoformat(moment)) == quiet


def test_the_worst_pages_in_quiet_hours_but_not_in_a_snooze_and_a_route_has_its_own_hours():
    night, morning = (datetime.fromisoformat(f"2026-01-10T{clock}Z") for clock in ("03:00", "09:30"))
    assert [page_must_wait(POLICY, diagnosed(severity=level), night) for level in ("high", "critical")] == [True, False]
    assert page_must_wait(POLICY, diagnosed(severity="critical", snoozed_until=morning), night)
    routed = diagnosed(owners=[ANA], domains=["urn:li:domain:ml"])
    assert [page_must_wait(POLICY, routed, moment) for moment in (night, morning)] == [False, True]


def test_a_held_page_goes_out_when_quiet_hours_end_unless_someone_has_taken_it(world, pagerduty):
    hour = timezone.now().hour
    world.configure(quiet_hours={"start": f"{hour}:00", "end": f"{(hour + 2) % 24}:00"})
    held = world.alert(world.orders, settle=False)
    taken = world.alert(world.users)
    world.act(taken, "acknowledge")
    assert pagerduty.requests == []
    world.later(hours=2)
    world.desk.work()
    assert [page.payload["summary"].split("]")[0] for page in pagerduty.pages] == [f"[Headwater {held['id']}"]


def test_the_causes_owner_is_paged_once_the_incident_is_severe_enough(world, pagerduty, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_FINANCE", "f" * 32)
    world.configure(routes=[{"owners": ["finance"], "pagerduty": "${PAGERDUTY_FINANCE}", "page_from": "critical"}])
    incident = world.alert(world.orders)
    assert pagerduty.pages == []
    world.act(incident, "severity", severity="critical")
    assert [(page.routing_key, page.payload["severity"]) for page in pagerduty.pages] == [("f" * 32, "critical")]
