"""One grade on the server, and its plan."""

import msgspec

from approvals.models import Plan, Work
from incidents.integrations.datahub.plans.read_back import read_properties
from incidents.models.trust import TrustGrade
from lineage.core.snapshot import open_snapshot
from lineage.core.times import HOUR
from lineage.trust.engine import grade
from lineage.trust.policy import TrustPolicy
from tests.fixtures.desk import now

TAG = "urn:li:tag:headwater-trust-"


def test_a_grade_is_stored_published_once_approved_and_replaces_the_old_one(desk, shop, graded):
    shop.tag(shop.mart, "Finance", "Trust-Grade-F")
    shop.load()
    first = graded("shop.mart")
    assert (first["state"], first["result"]["grade"], first["result"]["gaps"]) == ("done", "A", [])
    assert (first["plan"]["kind"], desk.catalog.writes) == ("publish", [])
    row = TrustGrade.objects.get()
    assert grade(open_snapshot(bytes(row.snapshot.compressed)), msgspec.convert(row.policy, TrustPolicy)) == row.value

    assert desk.decide(first["plan"])["state"] == "applied"
    assert desk.tags(shop.mart) == ["urn:li:tag:Finance", f"{TAG}grade-a"]
    tag = desk.aspect(f"{TAG}grade-a", "tagProperties")
    assert tag["name"] == "Trust-Grade-A"
    assert "A needs 90" in tag["description"]
    assert graded("shop.mart")["plan"] is None

    shop.incident("late", shop.raw)
    shop.load()
    assert desk.decide(graded("shop.mart")["plan"])["state"] == "applied"
    assert desk.tags(shop.mart) == ["urn:li:tag:Finance", f"{TAG}grade-d"]
    assert read_properties(desk.reader, shop.mart)["headwater-trust-basis"][0].startswith("Grade D: 92 of 100")
    history = desk.responder.get("trust/", asset=shop.mart).json()["results"]
    assert [(entry["grade"], entry["score"]) for entry in history] == [("D", 92), ("A", 100), ("A", 100)]
    assert desk.actions().count("trust.ask") == desk.actions().count("trust.grade") == 3


def test_an_unverified_grade_says_so_before_it_shows_and_until_it_is_verified(desk, shop, graded):
    plan = graded(shop.raw)["plan"]
    assert plan["effects"][0]["content"]["name"] == "Trust-Unverified"
    desk.decide(plan)
    assert desk.tags(shop.raw) == [f"{TAG}grade-b", f"{TAG}unverified"]
    assert read_properties(desk.reader, shop.raw)["headwater-trust-grade"] == ("B (unverified)",)
    shop.lineage(shop.raw, [shop.table("source")])
    shop.load()
    desk.decide(graded(shop.raw)["plan"])
    assert desk.tags(shop.raw) == [f"{TAG}grade-c"]


def test_an_old_grade_goes_from_a_sibling_too_whatever_its_id(desk, shop, graded):
    table, node = shop.dbt_model("shop.model", [shop.mart])
    shop.add("urn:li:tag:7f3a", "tagProperties", {"name": "Trust-Grade-C"})
    shop.add(node, "globalTags", {"tags": [{"tag": "urn:li:tag:7f3a"}]})
    shop.load()
    desk.decide(graded(node)["plan"])
    assert (desk.tags(table), desk.tags(node)) == ([f"{TAG}grade-a"], [])


def test_a_plan_that_is_running_cannot_leave_its_letter_behind(desk, shop, graded):
    plan = graded(shop.mart)["plan"]
    desk.decide(plan, work=False)
    Plan.objects.filter(pk=plan["id"]).update(state="running")
    shop.incident("late", shop.raw)
    shop.load()
    Work.objects.filter(queue="write").delete()
    removed = [
        effect["content"]["tag"] for effect in graded(shop.mart)["plan"]["effects"] if effect["type"] == "remove_tag"
    ]
    assert removed == [f"{TAG}grade-a"]


def test_a_hold_counts_and_our_own_incident_does_not(desk, shop, graded):
    shop.run(shop.job("nightly", "load", outputs=[shop.raw]), now() - HOUR, "FAILURE")
    shop.load()
    incident = desk.diagnosed(shop.raw)
    assert desk.decide(incident["plans"][0])["state"] == "applied"
    assert "unhealthy" not in [finding["check"] for finding in graded(shop.staged)["result"]["findings"]]
    desk.act(incident, "recall")
    result = graded(shop.staged)["result"]
    assert result["grade"] == "D"
    assert [(evidence["asset"], evidence["source"]) for evidence in result["findings"][-1]["evidence"]] == [
        (shop.staged, "holds"),
        (shop.raw, "holds"),
    ]


def test_refusals_and_failures_name_their_cause_and_write_nothing(desk, shop, graded):
    assert desk.api("viewer").post("trust/", asset=shop.mart).status_code == 403
    assert desk.responder.post("trust/", asset="urn:li:dataset:(broken").status_code == 400
    assert desk.responder.get("trust/999999/").status_code == 404
    asked = desk.approver.post("trust/", asset=shop.mart, headers={"Idempotency-Key": "k"}).json()
    assert desk.approver.post("trust/", asset=shop.mart, headers={"Idempotency-Key": "k"}).json()["id"] == asked["id"]
    unknown = graded("nothing.here")
    assert (unknown["state"], unknown["error"]["code"], unknown["plan"]) == ("failed", "asset_unknown", None)
    plan = desk.approver.get(f"trust/{asked['id']}/").json()["plan"]
    assert desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"]).status_code == 403
    desk.catalog.stop()
    down = graded(shop.mart)
    assert (down["state"], down["error"]["code"], down["result"]) == ("failed", "catalog_unavailable", None)
    assert not desk.catalog.writes


def test_a_grade_that_is_not_read_back_fails_and_can_be_retried(desk, shop, graded):
    plan = graded(shop.board)["plan"]
    desk.catalog.faults.forget_writes()
    assert desk.decide(plan)["state"] == "failed"
    desk.catalog.faults.clear()
    assert desk.decide(desk.responder.post(f"plans/{plan['id']}/retry/").json())["state"] == "applied"
    assert desk.tags(shop.board) == [f"{TAG}grade-a"]
