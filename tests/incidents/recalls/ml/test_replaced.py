"""A contaminated version after its rollback, and what its model's name stands for: a whole recall on a real MLflow."""

from importlib import import_module

import pytest
from django.db import connection

from approvals.models import Work
from incidents.models import Hold
from incidents.recalls.tasks import WATCH_ALIASES
from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.incidents.conftest import error_of
from tests.incidents.recalls.conftest import (
    ACTIVE,
    AT_RISK,
    BILLING,
    CLEARED,
    approvers,  # noqa: F401
    let_time_pass,
    shop,  # noqa: F401
    short,
)
from tests.incidents.recalls.ml.world import DEPLOYMENT, MODEL, hold, model

pytestmark = pytest.mark.slow

GROUP = "urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,churn,PROD)"
# The registry's own three versions are years old, and so clean.
BAD = model("churn_4")


@pytest.fixture
def recall(shop, registry):  # noqa: F811
    """Contained. The champion is version 4, which was trained on the bad amounts."""
    registry.point("champion", registry.train(now() - HOUR))

    def describe(estate):
        group = estate.model_group("churn")
        estate.model("churn_3", [], groups=[group])
        estate.model("churn_4", [estate.feature("sums", "amount", [BILLING])], groups=[group])

    shop.describe(describe)
    return shop.recall().contain()


@pytest.fixture
def ask(desk):
    def ask(asset, **query):
        response = desk.service.get("holds/check/", asset=asset, **query)
        if response.status_code != 200:
            return error_of(response)
        return [short(one["asset"]) for one in response.json()["holds"]]

    return ask


def roll_back(recall):
    response = recall.desk.responder.post(f"holds/{recall.hold(BAD)['id']}/rollback/", reason="Bad amounts.")
    assert response.status_code == 201, response.content
    assert recall.decide(response.json())["state"] == "applied"


def gate_holds(recall, urn):
    desk = recall.desk
    baseline = desk.service.post("gate/baselines/", model=urn).json()
    desk.work()
    recall.decide(desk.responder.get(f"gate/baselines/{baseline['id']}/").json()["plan"])
    check = desk.service.post("gate/checks/", model=urn).json()
    desk.work()
    result = desk.responder.get(f"gate/checks/{check['id']}/").json()["result"]
    return result["verdict"], [one["asset"] for one in result["findings"] if one["kind"] == "hold"]


def test_a_replaced_version_stays_blocked_and_is_raised_again_when_its_alias_returns(desk, recall, registry, ask):
    assert (ask("churn"), ask(GROUP), ask(MODEL)) == (["churn_4"], ["churn_4"], [])
    roll_back(recall)
    assert (recall.holds("replaced"), recall.holds("cleared")) == (["churn_4"], [])
    assert "0 proven clean" in recall.decide("close")["summary"]
    assert (ask("churn"), ask("churn_4"), sorted(desk.tags(BAD))) == ([], ["churn_4"], [AT_RISK, ACTIVE])
    verdict, held = gate_holds(recall, BAD)
    assert verdict == "block"
    assert BAD in held
    let_time_pass(desk)
    assert (recall.holds("replaced"), recall.plans("contain", "pending")) == (["churn_4"], [])

    registry.point("champion", 4)
    assert ask("churn") == ["churn_4"]
    Work.objects.filter(task=WATCH_ALIASES.name).delete()
    let_time_pass(desk)
    assert (recall.hold(BAD)["state"], recall.hold(BAD)["proof"]) == ("active", None)
    assert "champion points to version 4" in recall.hold(BAD)["action"]
    actions = desk.actions(incident=recall.id)
    assert [actions.count(f"hold.{one}") for one in ("replace", "restore", "clear")] == [1, 1, 0]
    roll_back(recall)
    assert (recall.holds("replaced"), registry.aliases()) == (["churn_4"], {"champion": 3})


def test_what_was_made_with_the_model_is_held_again_with_it(desk, recall, registry):
    roll_back(recall)
    replaced = Hold.objects.get(asset=BAD)
    made = {"state": "cleared", "proof": replaced.proof, "clean_since": replaced.clean_since, "parents": [BAD]}
    scores = hold(replaced.recall, "urn:li:dataset:(urn:li:dataPlatform:duckdb,scores,PROD)", **made)
    serving = hold(replaced.recall, DEPLOYMENT, **made | {"proof": replaced.proof | {"method": "serving"}})
    registry.client.transition_model_version_stage("churn", "4", "Production")
    recall.ask("verify")
    assert [recall.hold(one.asset)["state"] for one in (replaced, scores, serving)] == ["active", "active", "cleared"]


def test_a_version_that_datahub_lacks_and_that_read_the_bad_data_counts_as_the_held_one(desk, recall, registry, ask):
    unlisted = registry.train(now() - HOUR // 2)
    registry.point("champion", unlisted)
    assert ask("churn") == ["churn_4"]
    roll_back(recall)
    registry.point("canary", unlisted)
    recall.ask("verify")
    assert "canary points to version 5" in recall.hold(BAD)["action"]


def test_a_replaced_version_outlasts_a_withdrawal_until_an_ml_approver_releases_it(desk, recall, ask):
    roll_back(recall)
    recall.decide("close")
    recall.ask("withdraw", reason="Refunds are negative on purpose.")
    recall.decide("waiver")
    assert ask(BAD) == ["churn_4"]
    recall.waive(BAD)
    recall.decide("close")
    assert (ask(BAD), desk.tags(BAD), recall.hold(BAD)["proof"]) == ([], [], None)


def test_a_name_is_never_called_free_while_its_aliases_are_unknown(desk, recall, ask, monkeypatch):
    assert ask("churn", inputs=True) == ["amount"]
    with monkeypatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI")
        assert ask("churn") == (409, "registry_unread")
    desk.catalog.stop()
    assert (ask("churn"), ask("chur")) == (["churn_4"], (503, "catalog_unavailable"))


def test_a_model_outside_mlflow_is_held_with_any_of_its_versions(shop, ask):  # noqa: F811
    group = GROUP.replace("mlflow", "sagemaker")

    def describe(estate):
        estate.add(group, "mlModelGroupProperties", {"name": "churn", "customProperties": {}})
        features = [estate.feature("sums", "amount", [BILLING])]
        properties = {"mlFeatures": features, "groups": [group], "customProperties": {}, "tags": []}
        estate.add(model("blue", "sagemaker"), "mlModelProperties", properties)

    shop.describe(describe)
    assert ask("churn") == []
    shop.recall().ask()
    assert ask("churn") == ["blue"]


def test_a_version_that_was_stored_as_cleared_by_a_rollback_is_blocked_and_retagged(shop, desk, recall, ask):  # noqa: F811
    roll_back(recall)
    recall.decide("close")
    Hold.objects.filter(asset=BAD).update(state="cleared", action="")
    shop.describe(lambda estate: estate.tag(BAD, "headwater-recall-cleared"))
    assert (ask(BAD), desk.tags(BAD)) == ([], [CLEARED])
    with connection.cursor() as cursor:
        cursor.execute(import_module("incidents.migrations.0016_replaced_versions").MARK_REPLACED)
    let_time_pass(desk)
    recall.decide("close")
    assert (ask(BAD), sorted(desk.tags(BAD))) == (["churn_4"], [AT_RISK, ACTIVE])


def test_the_gate_blocks_a_name_whose_alias_is_on_a_bad_version_and_passes_the_candidate(
    shop,  # noqa: F811
    desk,
    recall,
    registry,
    monkeypatch,
):
    def gate(given):
        check = desk.service.post("gate/checks/", model=given).json()
        desk.work()
        return desk.responder.get(f"gate/checks/{check['id']}/").json()

    def verdict(given):
        result = gate(given)["result"]
        return result["verdict"], short(result["model"])

    def describe(estate):
        clean = estate.table("shop.main.visits", platform="duckdb", columns={"pages": "INTEGER"})
        return estate.model("churn_5", [estate.feature("visits", "pages", [clean])], groups=[GROUP])

    candidate = shop.describe(describe)
    assert gate_holds(recall, candidate) == ("warn", [])
    assert (verdict("churn"), verdict("churn_5")) == (("block", "churn_4"), ("warn", "churn_5"))
    assert "name churn_5" in gate(GROUP)["resolved_as"]

    roll_back(recall)
    assert verdict("churn") == ("warn", "churn_5")
    registry.point("canary", 4)
    assert (recall.holds("replaced"), verdict("churn")) == (["churn_4"], ("block", "churn_4"))

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "aliases could not be read" in gate("churn")["error"]["message"]
    assert verdict("churn_5") == ("warn", "churn_5")
