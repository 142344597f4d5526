"""Alerts that follow one another over days: who is paged, and how often."""

from datetime import timedelta

import pytest
from django.utils import timezone

from evaluation.estate.records import dataset_urn
from incidents.diagnosis.services import diagnosing
from incidents.integrations.pagerduty.messages import events, sending
from incidents.integrations.pagerduty.tasks import TELL_PAGERDUTY
from incidents.models import Alert
from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.incidents.alerts.conftest import describe
from tests.incidents.integrations.pagerduty.world import PERSON

pytestmark = pytest.mark.slow


def age():
    Alert.objects.exclude(traced_at=None).update(traced_at=timezone.now() - timedelta(days=7))


def mart(world):
    def build(e):
        src = e.table("db.r.src")
        a = e.table("db.r.a", [src])
        b = e.table("db.r.b", [src])
        for urn in (src, a, b):
            e.run(urn, now() - 5 * HOUR)
        return src, a, b

    return describe(world.desk, build)


def test_new_failure_after_recovery_pages(world, pagerduty):
    world.with_api_key()
    src, a, _ = mart(world)
    page = world.monitor(a)
    pagerduty.move(page, "resolved")
    world.settle()
    assert world.incidents()[0]["state"] == "healthy"
    age()
    describe(world.desk, lambda e: e.run(src, now() - HOUR, "FAILURE"))
    world.alert(a, kind="freshness")
    assert "triggered" in world.statuses()


def test_next_weeks_page_is_not_acknowledged_by_headwater(world, pagerduty):
    world.with_api_key()
    _, a, _ = mart(world)
    page = world.monitor(a)
    pagerduty.move(page, "acknowledged", PERSON)
    world.settle()
    pagerduty.move(page, "resolved")
    world.settle()
    assert world.incidents()[0]["state"] == "healthy"
    age()
    second = world.monitor(a)
    assert second.status == "triggered"


def test_late_alert_with_a_live_cause_is_not_filed_in_a_resolved_healthy_incident(world, pagerduty):
    src, a, _ = mart(world)
    old = world.desk.diagnosed(a)
    assert old["state"] == "healthy"
    failed_at = timezone.now() - timedelta(minutes=20)
    world.act(old, "resolve")
    describe(world.desk, lambda e: e.run(src, now() - HOUR, "FAILURE"))
    world.alert(a, kind="freshness", at=failed_at.isoformat())
    assert world.statuses() == ["triggered"]


def test_rule_on_a_label_keeps_two_assets_apart(world):
    world.configure(rules=[{"when": {"asset": "^fivetran$"}, "asset": "db.raw.{connector}"}])
    for name in ("orders", "users"):
        world.alert("fivetran", labels={"connector": name})
    assert [a.urn for a in Alert.objects.order_by("pk")] == [world.orders, world.users]


def test_one_cause_is_one_page_when_the_symptom_comes_first(world, pagerduty):
    world.alert(world.sales, kind="freshness")
    pagerduty.move(pagerduty.pages[0], "acknowledged", PERSON)
    world.settle()
    world.alert(world.orders)
    assert len(world.incidents()) == 1
    assert len(pagerduty.pages) == 1


def test_incident_is_not_healthy_while_its_cause_still_fires(world, pagerduty):
    src, a, b = mart(world)
    describe(world.desk, lambda e: e.run(src, now() - HOUR, "FAILURE"))
    first = world.alert(a, kind="freshness", id="a")
    world.alert(b, kind="freshness", id="b")
    world.alert(src, id="src")
    assert len(world.incidents()) == 1
    world.desk.service.post("alerts/", asset=a, id="a", status="resolved")
    world.settle()
    state = world.desk.incident(first)["state"]
    age()
    world.alert(src, id="src2")
    assert state == "diagnosed"
    assert len(pagerduty.pages) == 1


def test_upstream_alert_assigned_from_the_inbox_explains_downstream(world):
    world.alert("who_knows")
    world.alert(world.sales, kind="freshness")
    alert = Alert.objects.get(state="inbox")
    assert world.desk.responder.post(f"alerts/{alert.pk}/assign/", asset=world.orders).status_code == 200
    world.settle()
    assert len(world.incidents()) == 1


def test_assigner_cannot_approve(world):
    world.alert("who_knows")
    alert = Alert.objects.get(state="inbox")
    world.desk.approver.post(f"alerts/{alert.pk}/assign/", asset=world.orders)
    world.settle()
    plan = world.incidents()[0]["plans"][-1]
    assert world.desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"]).status_code == 403


def test_malformed_name_from_a_rule_spares_the_batch(world):
    world.configure(rules=[{"when": {"asset": "^x$"}, "asset": "{t}"}])
    world.alert("x", labels={"t": "urn:li:dataset:(broken"}, settle=False)
    world.alert(world.orders)
    assert Alert.objects.order_by("pk").last().state == "grouped"


def test_acknowledging_the_incident_that_post_returned_counts(world, pagerduty):
    world.alert(world.orders, settle=False)
    two = world.alert("orders", settle=False)
    world.act(two, "acknowledge")
    assert "triggered" not in world.statuses()


def two_causes(world):
    def build(estate):
        sources = [estate.table("db.r.left"), estate.table("db.r.right")]
        for urn in sources:
            estate.run(urn, now() - 5 * HOUR)
            estate.run(urn, now() - HOUR, "FAILURE")
        return estate.table("db.r.joined", sources), *sources

    return describe(world.desk, build)


def recover(world, asset, identity):
    world.desk.service.post("alerts/", asset=asset, id=identity, status="resolved")
    world.settle()


def test_causes_stay_apart_when_the_alert_where_they_meet_comes_first(world):
    joined, left, right = two_causes(world)
    assert len(world.alert(joined, kind="freshness")["diagnosis"]["causes"]) == 2
    assert world.alert(left)["id"] != world.alert(right)["id"]
    assert len(world.incidents()) == 2


def test_two_causes_are_two_pages_when_the_alert_where_they_meet_comes_between(world, pagerduty):
    joined, left, right = two_causes(world)
    world.alert(left)
    second = world.alert(joined, kind="freshness")
    assert [cause["asset"] for cause in second["diagnosis"]["causes"]] == [left, right]
    assert world.alert(right)["merged_into"] == second["id"]
    assert len(pagerduty.pages) == 2


def test_a_relapse_pages_although_last_week_s_page_was_left_acknowledged(world, pagerduty):
    _, a, _ = mart(world)
    incident = world.alert(a, id="1")
    pagerduty.move(pagerduty.pages[0], "acknowledged", PERSON)
    recover(world, a, "1")
    assert world.desk.incident(incident)["state"] == "healthy"
    age()
    assert world.alert(a, id="2")["state"] == "diagnosed"
    assert world.statuses() == ["resolved", "triggered"]


def test_a_cause_that_was_merged_by_hand_pages_when_it_fails_after_both_recovered(world, pagerduty):
    _, a, b = mart(world)
    first = world.alert(a, id="a")
    second = world.alert(b, id="b")
    world.act(second, "merge", into=first["id"])
    recover(world, b, "b")
    recover(world, a, "a")
    assert world.desk.incident(first)["state"] == "healthy"
    pagerduty.move(pagerduty.pages[0], "resolved")
    world.settle()
    age()
    world.alert(b, id="b2")
    assert Alert.objects.latest("pk").incident.state == "diagnosed"
    assert world.statuses()[-1] == "triggered"


def test_merging_a_firing_incident_into_a_healthy_one_does_not_hide_it(world):
    _, a, b = mart(world)
    healthy = world.desk.diagnosed(a)
    world.act(world.alert(b), "merge", into=healthy["id"])
    assert [(incident["state"], incident["asset"]) for incident in world.incidents()] == [("diagnosed", b)]


def firing_on(incident, asset, column="", kind=""):
    """As triage leaves an alert that it traced to the incident's cause."""
    alert = Alert.objects.filter(incident=incident["id"]).earliest("pk")
    alert.pk = None
    alert.external_id = ""
    alert.ended = False
    alert.asset = asset
    alert.urn = asset
    alert.column = column
    alert.kind = kind
    alert.save()


def test_every_firing_asset_is_checked_before_the_incident_reads_healthy(world):
    src, a, b = mart(world)
    fine = describe(world.desk, lambda e: [e.table(f"db.r.fine{n}", [src]) for n in range(4)])
    incident = world.alert(a, id="a")
    firing_on(incident, b, kind="job_failed")
    for asset in (*fine, dataset_urn("db.r.unknown")):
        firing_on(incident, asset)
    recover(world, a, "a")
    assert [(incident["state"], incident["asset"]) for incident in world.incidents()] == [("diagnosed", b)]


def test_an_alert_that_joins_during_the_diagnosis_is_checked_too(world, monkeypatch):
    _, a, b = mart(world)
    incident = world.alert(a, id="a")
    late = [b]
    impact_of = diagnosing.impact_of

    def meanwhile(*arguments):
        while late:
            firing_on(incident, late.pop(), kind="job_failed")
        return impact_of(*arguments)

    monkeypatch.setattr(diagnosing, "impact_of", meanwhile)
    recover(world, a, "a")
    assert world.incidents()[0]["state"] == "diagnosed"
    assert world.audited("incident.healthy") == []


def test_an_acknowledgement_is_not_carried_to_an_incident_whose_owners_are_not_known_yet(world, pagerduty, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_FINANCE", "f" * 32)
    world.configure(routes=[{"owners": ["finance"], "pagerduty": "${PAGERDUTY_FINANCE}"}])
    symptom = world.alert(world.users)
    world.act(symptom, "acknowledge")
    world.act(symptom, "merge", into=world.alert(world.orders, settle=False)["id"])
    assert [page.routing_key for page in pagerduty.pages if page.status == "triggered"] == ["f" * 32]


def test_a_merge_while_the_page_is_on_its_way_makes_one_page(world, pagerduty, monkeypatch):
    first, second = (world.alert(asset, settle=False) for asset in (world.users, world.orders))
    world.desk.work()
    send_event = sending.send_event
    others = [f"incident:{second['id']}"]

    def slowly(*arguments, **body):
        while others:
            assert world.desk.responder.post(f"incidents/{first['id']}/merge/", into=second["id"]).status_code == 200
            TELL_PAGERDUTY.run(TELL_PAGERDUTY.enqueue(others.pop()).pk)
        send_event(*arguments, **body)

    monkeypatch.setattr(sending, "send_event", slowly)
    TELL_PAGERDUTY.run(TELL_PAGERDUTY.enqueue(f"incident:{first['id']}").pk)
    world.settle()
    assert others == []
    assert world.statuses() == ["triggered"]
    world.act(second, "resolve")
    assert world.statuses() == ["resolved"]


def test_an_incident_that_is_merged_just_before_its_page_sends_none(world, pagerduty, monkeypatch):
    first, second = (world.alert(asset, settle=False) for asset in (world.users, world.orders))
    world.desk.work()
    about_incident = events.about_incident

    def slowly(incident):
        if incident.pk == first["id"]:
            assert world.desk.responder.post(f"incidents/{first['id']}/merge/", into=second["id"]).status_code == 200
            TELL_PAGERDUTY.run(TELL_PAGERDUTY.enqueue(f"incident:{second['id']}").pk)
        return about_incident(incident)

    monkeypatch.setattr(events, "about_incident", slowly)
    TELL_PAGERDUTY.run(TELL_PAGERDUTY.enqueue(f"incident:{first['id']}").pk)
    world.settle()
    assert world.statuses() == ["triggered"]


def test_an_alert_that_fires_while_a_healthy_incident_is_diagnosed_again_is_a_relapse(world, pagerduty):
    _, a, _ = mart(world)
    incident = world.alert(a, id="1")
    world.act(incident, "acknowledge")
    recover(world, a, "1")
    age()
    world.alert(a, id="2", settle=False)
    world.act(incident, "diagnose")
    assert world.statuses() == ["resolved", "triggered"]
