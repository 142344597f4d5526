"""From asking for a rollback to its proof, on a real MLflow."""

import msgspec
import pytest
from celery import current_app
from django.template.loader import render_to_string

from approvals.decisions import RUN_PLAN
from approvals.errors import Conflict, Forbidden, Invalid, NotFound
from approvals.models import AuditEntry, Effect, Plan, Work
from approvals.work import TransientError
from evaluation.estate.records import Estate
from incidents.core.effects.context import SendContext
from incidents.models import Incident, Recall
from incidents.policy import Policy
from incidents.recalls.effects.aliases import move_alias_handler
from incidents.recalls.plans.rollback import MoveAlias, rollback
from incidents.recalls.services.ml_facts import read_ml_facts
from incidents.recalls.services.rollbacks import prepare_rollback, propose_rollback
from incidents.recalls.tasks import FOLLOW_RECALL
from lineage.core.registry import MlFacts
from lineage.core.times import moment
from lineage.gateways.registry.settings import RegistryError
from lineage.proof.models import judge_deployment, judge_model
from lineage.proof.versions import ModelVersions
from tests.fixtures.desk import now
from tests.incidents.recalls.ml.test_proof import RETRAINED, facts, version
from tests.incidents.recalls.ml.world import DEPLOYMENT, LAST_GOOD, MODEL, ONSET, REPAIRED, hold

pytestmark = pytest.mark.slow


@pytest.fixture
def responder(make_actor):
    return make_actor("responder")


def approve_and_run(desk, plan):
    """Runs only the plan, so that the holds stay as the test made them."""
    response = desk.api("ml-approver").post(f"plans/{plan.pk}/approve/", digest=plan.digest)
    assert response.status_code == 200, response.content
    current_app.tasks[RUN_PLAN].run(Work.objects.get(task=RUN_PLAN, key=str(plan.pk)).pk)
    return Plan.objects.get(pk=plan.pk)


def test_an_approved_rollback_clears_the_model_and_a_report_the_deployment(desk, recall, registry, responder):
    plan = propose_rollback(responder, recall.holds.get(asset=DEPLOYMENT).pk, "Trained on the bad order.")
    assert (plan.kind, plan.title, plan.ml) == ("rollback", "Roll churn back to version 2", True)
    assert plan.subject == recall.incident.subject("rollback", recall.holds.get(asset=MODEL).pk)
    assert set(plan.requesters) == {responder.user.pk, desk.responder.user.pk}
    assert "churn@champion" in render_to_string("plans/effects/move_alias.html", {"effect": plan.effects.get()})
    assert desk.approver.post(f"plans/{plan.pk}/approve/", digest=plan.digest).status_code == 403
    assert registry.aliases() == {"champion": 3}

    assert approve_and_run(desk, plan).state == "applied"
    assert registry.aliases() == {"champion": 2}
    assert Work.objects.get(task=FOLLOW_RECALL.name).key == str(recall.incident_id)

    desk.service.post("deployments/reports/", deployment="churn-api", model="models:/churn/2")
    known = read_ml_facts(recall, list(recall.holds.all()), Policy())
    times = {"last_good": None, "onset": ONSET}
    assert judge_model(MODEL, known, inputs_clean_since=None, **times).method == "rollback"
    assert judge_deployment(DEPLOYMENT, [MODEL], known, inputs_clean_since={}, **times).method == "serving"


def test_an_alias_that_someone_else_moved_is_left_there(desk, recall, registry, responder):
    plan = propose_rollback(responder, recall.holds.get(asset=MODEL).pk, "")
    registry.point("champion", 1)
    plan = approve_and_run(desk, plan)
    assert (plan.state, "was moved to version 1" in plan.reason) == ("failed", True)
    assert registry.aliases() == {"champion": 1}


def test_a_hold_that_is_released_meanwhile_stops_its_rollback(desk, recall, registry, responder):
    model = recall.holds.filter(asset=MODEL)
    finish = prepare_rollback(responder, model.get().pk, "", version="1")
    plan = finish()
    assert plan.effects.get().content["version"] == 1
    model.update(state="waived", waiver=plan)
    with pytest.raises(Conflict, match="is waived"):
        finish()
    assert approve_and_run(desk, plan).state == "superseded"
    assert registry.aliases() == {"champion": 3}


def test_a_repeated_request_gets_its_plan_even_once_the_hold_is_released(desk, recall, registry):
    model = recall.holds.filter(asset=MODEL)
    key = {"Idempotency-Key": "k"}
    route = f"holds/{model.get().pk}/rollback/"
    plan = desk.responder.post(route, key, reason="Bad order.").json()["id"]
    model.update(state="waived", waiver=plan)
    again = desk.responder.post(route, key, reason="Bad order.")
    assert (again.status_code, again.json()["id"]) == (201, plan)
    assert desk.responder.post(route, reason="Bad order.").status_code == 409


def test_the_writer_repeats_nothing_and_checks_its_target(registry):
    from incidents.recalls.effects.alias_writer import Move, move_alias

    move = Move("churn", "champion", 3, 2, registry.client.get_model_version("churn", "2").creation_timestamp)
    with pytest.raises(RegistryError, match="no longer the one that was approved"):
        move_alias(registry.client, msgspec.structs.replace(move, created=1))
    assert [move_alias(registry.client, move), move_alias(registry.client, move)] == [True, False]
    registry.client.delete_registered_model_alias("churn", "champion")
    with pytest.raises(RegistryError, match="was deleted"):
        move_alias(registry.client, move)
    assert registry.aliases() == {}


def test_an_alias_that_has_not_moved_is_not_read_back_and_a_slow_registry_is_tried_again(registry, monkeypatch):
    created = registry.client.get_model_version("churn", "2").creation_timestamp
    move = MoveAlias(model="churn", alias="champion", previous=3, version=2, created=created, run="", trained_by="")
    effect = Effect(content=msgspec.to_builtins(move))
    assert move_alias_handler(SendContext()).read_back(effect) is False
    policy = registry.path.with_name("policy.yaml")
    policy.write_text("recovery: {registry: {timeout: 0.01s}}")
    monkeypatch.setenv("HEADWATER_CONFIG", str(policy))
    with pytest.raises(TransientError, match="did not answer"):
        move_alias_handler(SendContext()).send(effect)


def test_refusals_are_audited_and_propose_nothing(recall, responder, make_actor):
    model = recall.holds.get(asset=MODEL).pk
    feature = hold(recall, "urn:li:mlFeature:(users,spend)").pk
    refusals = [
        (make_actor("ml-approver"), model, "", Forbidden, "responder role"),
        (responder, 10**9, "", NotFound, "no hold"),
        (responder, feature, "", Invalid, "not a model"),
        (responder, model, "latest", Invalid, "number of a version"),
        (responder, model, "", Conflict, "MLFLOW_TRACKING_URI"),
    ]
    for actor, hold_id, chosen, error, words in refusals:
        with pytest.raises(error, match=words):
            propose_rollback(actor, hold_id, "", chosen)
    assert AuditEntry.objects.filter(action="hold.rollback.refused").count() == len(refusals)
    assert not Plan.objects.filter(kind="rollback").exists()


def test_the_plan_moves_every_suspect_alias_and_no_other(recall):
    def planned(known, last_good=LAST_GOOD, chosen=None):
        held = known.models[MODEL]
        standing = ModelVersions(urn=MODEL, held=held, last_good=last_good, onset=ONSET, inputs_clean_since=REPAIRED)
        return rollback(recall.holds.get(asset=MODEL), standing, "", chosen)

    known = facts(RETRAINED, version(5, ONSET + 5000), baseline=1, champion=3, challenger=4, canary=5)
    for last_good in (LAST_GOOD, None):
        proposal = planned(known, last_good, None if last_good else 2)
        moves = [(each.content.alias, each.content.previous, each.content.version) for each in proposal.effects]
        assert moves == [("canary", 5, 2), ("champion", 3, 2)]
        assert ("Warning" in proposal.summary) == (last_good is None)
    with pytest.raises(Conflict, match=r"No earlier version of churn is known to be clean.* such as 2"):
        planned(known, None)
    with pytest.raises(Conflict, match="nothing to roll back"):
        planned(facts(champion=2))
    with pytest.raises(Conflict, match="has no earlier ready version"):
        planned(known, LAST_GOOD - 9000)
    with pytest.raises(Conflict, match="Version 5 of churn is not"):
        planned(known, chosen=5)


def other_recall(desk, recall, last_good):
    table = Estate(now())
    urn = table.table("db.other")
    desk.catalog.load_records(table.records)
    other = Incident.objects.get(pk=desk.diagnosed(urn)["id"])
    times = {"onset": recall.onset, "last_good": last_good and moment(last_good)}
    return Recall.objects.create(incident=other, started_by="system", diagnosis=recall.diagnosis, **times)


def test_the_default_target_is_clean_for_every_recall_of_the_model(desk, recall, registry, responder):
    own = recall.holds.get(asset=MODEL).pk
    other = other_recall(desk, recall, LAST_GOOD - 6000)
    hold(other, MODEL)
    assert propose_rollback(responder, own, "").title == "Roll churn back to version 1"
    assert "another recall may have reached" in propose_rollback(responder, own, "", "2").summary
    Recall.objects.filter(pk=other.pk).update(last_good=None)
    with pytest.raises(Conflict, match="since another recall holds the model"):
        propose_rollback(responder, own, "")


def test_a_version_that_another_recall_holds_is_no_target_even_once_planned(desk, recall, registry, responder):
    own = recall.holds.get(asset=MODEL).pk
    other = other_recall(desk, recall, LAST_GOOD - 6000)
    plan = propose_rollback(responder, own, "")
    hold(other, MODEL.replace("churn_3", "churn_2"))
    assert approve_and_run(desk, plan).state == "superseded"
    with pytest.raises(Conflict, match="Version 2 of churn is held by another recall"):
        propose_rollback(responder, own, "", "2")
    assert registry.aliases() == {"champion": 3}


def test_facts_give_a_reason_without_a_registry_and_cost_nothing_without_a_held_model(
    recall, django_assert_num_queries
):
    holds = list(recall.holds.all())
    assert "No model registry is configured" in read_ml_facts(recall, holds, Policy()).unread[MODEL]
    for each in holds:
        each.state = "cleared"
    with django_assert_num_queries(0):
        assert read_ml_facts(recall, holds, Policy()) == MlFacts()
