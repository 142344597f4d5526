"""What is shown of a model never reads better than what is known of it."""

from urllib.parse import quote

import pytest
from django.utils import timezone

from approvals.models import AuditEntry
from incidents.diagnosis.services.replay import replay_check
from incidents.models.gate import GateCheck, GatedModel, GateExemption
from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.incidents.gate.conftest import GROUP, RAW
from tests.incidents.web.browser import Browser

pytestmark = pytest.mark.slow


def shown(desk):
    return {one["model"]: one["verdict"] for one in desk.responder.get("gate/models/").json()["results"]}


def break_and_exempt(shop):
    shop.accept(shop.spend)
    shop.change(lambda estate: estate.schema(shop.raw, RAW | {"amount": "text"}))
    return shop.exempt(shop.spend)


@pytest.mark.parametrize("fault", ["catalog", "policy"])
def test_a_failed_check_replaces_clear_however_the_model_was_named(shop, desk, tmp_path, fault):
    shop.accept(shop.spend)
    shop.accept(shop.geo)
    cleared = GatedModel.objects.get(urn=shop.spend).latest
    if fault == "catalog":
        desk.catalog.faults.refuse(403, times=None)
    else:
        (tmp_path / "headwater.yaml").write_text("gate: {findings: {hold: ignore}}")
    address = f"https://datahub.example.com/mlModels/{quote(shop.spend)}"
    for given in (shop.spend, "spend_1", "SPEND_1", "spend", GROUP, address):
        GatedModel.objects.filter(urn=shop.spend).update(latest=cleared)
        assert shop.ask("checks", given)["state"] == "failed"
        assert shown(desk) == {shop.spend: "error", shop.geo: "clear"}, given
    assert not GatedModel.objects.filter(due_at=None).exists()


@pytest.mark.parametrize("ending", ["on time", "early"])
def test_an_unwatched_model_is_not_clear_once_its_exemption_ends(shop, desk, make_user, ending):
    exemption = break_and_exempt(shop)
    model = GatedModel.objects.get()
    shop.ml.post(f"gate/models/{model.pk}/retire/")
    desk.settle()
    assert shown(desk) == {shop.spend: "clear"}

    if ending == "early":
        shop.ml.post(f"gate/exemptions/{exemption.pk}/end/", reason="The cast fails.")
    else:
        GateExemption.objects.update(until=timezone.now())
    assert shown(desk) == {shop.spend: None}
    browser = Browser(make_user("viewer"))
    for url in ("/gate/", f"/gate/models/{model.pk}/"):
        assert browser.open(url).all(css="status")[0].text == "Exemption ended"

    desk.settle()
    checks = GateCheck.objects.count()
    desk.settle()
    assert (shown(desk), GateCheck.objects.count()) == ({shop.spend: "block"}, checks)
    assert GatedModel.objects.get().due_at is None


def test_a_clearance_is_not_published_after_its_exemption_ended(shop, desk):
    break_and_exempt(shop)
    plan = shop.ask("checks", shop.spend)["plan"]
    GateExemption.objects.update(until=timezone.now())
    desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"])
    desk.work()
    assert desk.plan(plan)["state"] == "superseded"
    assert not desk.catalog.writes


def test_ending_an_exemption_blocks_every_version_again_and_is_audited(shop, desk):
    first = break_and_exempt(shop)
    newer = shop.change(lambda estate: shop.version(estate, 2))
    shop.exempt(newer, hours=9)
    route = f"gate/exemptions/{first.pk}/end/"
    assert desk.responder.post(route, reason="Mine.").status_code == 403
    assert shop.ml.post(route, reason=" ").status_code == 400
    assert shop.ml.post("gate/exemptions/999999/end/", reason="None.").status_code == 404
    assert len(desk.responder.get("gate/exemptions/", active="true").json()["results"]) == 2
    assert shown(desk) == {shop.spend: "clear", newer: "clear"}

    assert shop.ml.post(route, reason="The cast fails.").json()["active"] is False
    desk.work()
    assert shown(desk) == {shop.spend: "block", newer: "block"}
    assert desk.responder.get("gate/exemptions/", active="true").json()["results"] == []
    entries = AuditEntry.objects.filter(action="gate.end_exemption", after__reason="The cast fails.")
    assert [entry.after["finding"] for entry in entries] == [first.finding] * 2
    assert shop.ml.post(route, reason="Again.").status_code == 409


def test_an_approver_ends_an_exemption_in_the_browser(shop, desk, make_user):
    url = f"/gate/models/{break_and_exempt(shop).model_id}/"
    assert not Browser(make_user("responder")).open(url).buttons("End the exemption")
    approver = Browser(make_user("ml-approver"))
    approver.open(url)
    page = approver.press("End the exemption", reason="The cast fails.")
    assert "Exemption ended early" in page.text
    assert "The cast fails." in page.text
    assert not page.buttons("End the exemption")
    desk.work()
    assert shown(desk) == {shop.spend: "block"}


def test_a_model_without_a_baseline_shows_its_holds(shop, desk, make_user):
    assert shop.found(shop.spend) == ("error", [])
    results = {now() - 2 * HOUR: "SUCCESS", now() - HOUR: "FAILURE"}
    shop.change(lambda estate: estate.assertion(shop.raw, "positive", results, column="amount"))
    incident = desk.diagnosed(shop.raw)
    desk.responder.post(f"incidents/{incident['id']}/recall/")
    desk.settle()

    check = shop.ask("checks", shop.spend)
    result = check["result"]
    assert (result["verdict"], result["error"]["code"], check["plan"]) == ("error", "no_baseline", None)
    assert {shop.raw, shop.spend} <= {one["asset"] for one in result["findings"] if one["kind"] == "hold"}
    assert f"held by the recall of incident {incident['id']}" in result["summary"]
    assert "See the recall" in Browser(make_user("viewer")).open(f"/gate/checks/{check['id']}/").text
    assert replay_check(check["id"]).differences == ()
