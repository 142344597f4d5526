"""Alerts that follow one another over days: who is paged, and how often."""

from datetime import timedelta

from django.utils import timezone

from incidents.models import Alert
from lineage.core.times import HOUR
from tests.alerts.conftest import describe
from tests.fixtures.desk import now
from tests.pagerduty.world import PERSON


def age():
    Alert.objects.exclude(traced_at=None).update(traced_at=timezone.now() - timedelta(days=7))


def mart(world):
    def build(e):
        src = e.table("db.r.src")
        a, b = e.table("db.r.a", [src]), e.table("db.r.b", [src])
        for one in (src, a, b):
            e.run(one, now() - 5 * HOUR)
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
    assert (state, len(pagerduty.pages)) == ("diagnosed", 1)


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


def test_causes_stay_apart_when_the_alert_where_they_meet_comes_first(world):
    def build(estate):
        sources = [estate.table("db.r.left"), estate.table("db.r.right")]
        for one in sources:
            estate.run(one, now() - 5 * HOUR)
            estate.run(one, now() - HOUR, "FAILURE")
        return estate.table("db.r.joined", sources), *sources

    joined, left, right = describe(world.desk, build)
    assert len(world.alert(joined, kind="freshness")["diagnosis"]["causes"]) == 2
    assert world.alert(left)["id"] != world.alert(right)["id"]
    assert len(world.incidents()) == 2
