"""Plans that wait."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from approvals.actors import Actor
from approvals.models import AuditEntry
from approvals.plans import Change, Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from incidents.models import Incident
from incidents.notifications.services.reminders import remind
from incidents.policy import load_policy
from incidents.policy.routing import Destination, RoutingPolicy


def test_reminders_are_spaced_limited_and_held_by_a_snooze(world, django_assert_num_queries):
    incident = world.alert(world.orders)
    policy = load_policy().routing
    with django_assert_num_queries(1):
        remind(policy)
    world.act(incident, "snooze", until=world.in_hours(7))
    counts = []
    for hours in (6, 2, 1, 1, 2, 2):
        world.later(hours=hours)
        remind(policy)
        counts.append(len(world.audited("plan.remind")))
    assert counts == [0, 1, 1, 2, 3, 3]
    # There is no backup to escalate to.
    assert world.audited("plan.escalate") == []


def test_an_escalation_pages_the_backup_once_and_ends_with_the_wait(world, pagerduty, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_BACKUP", "b" * 32)
    world.configure(backup={"pagerduty": "${PAGERDUTY_BACKUP}"})
    incident = world.alert(world.orders)
    for hours, keys in ((3, []), (2, ["b" * 32]), (5, ["b" * 32])):
        world.later(hours=hours)
        world.settle()
        assert [page.routing_key for page in pagerduty.pages[1:]] == keys
    world.desk.decide(incident["plans"][0], "reject")
    world.settle()
    assert world.statuses() == ["triggered", "resolved"]
    assert pagerduty.pages[1].triggers == 1
    assert [incident["state"] for incident in world.incidents()] == ["diagnosed"]


@pytest.mark.django_db(transaction=True)
def test_sweeps_that_race_remind_and_escalate_once():
    key = Incident.objects.create(given="t", asset="t").key
    changes = (Change("add_tag", "t", {}),)
    proposal = Proposal(
        kind=Kind.PUBLISH, domains=frozenset(), subject=key, fingerprint="", title="Tag", effects=changes
    )
    propose(Actor.system(), proposal, ApprovalsPolicy())
    at_once = timedelta(microseconds=1)
    policy = RoutingPolicy(remind_every=at_once, reminders=1, escalate_after=at_once, backup=Destination(slack="#b"))
    start = threading.Barrier(4)

    def sweep(_):
        try:
            connection.ensure_connection()
            start.wait(30)
            remind(policy)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sweep, range(4)))
    actions = AuditEntry.objects.filter(topic=key).order_by("id").values_list("action", flat=True)
    assert list(actions) == ["plan.propose", "plan.remind", "plan.escalate"]
