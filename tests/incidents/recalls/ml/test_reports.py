"""The route by which serving systems say what they serve."""

from django.utils import timezone

from approvals.models import Work
from incidents.models import DeploymentReport
from incidents.policy import Policy
from incidents.recalls.services.ml_facts import read_ml_facts
from incidents.recalls.tasks import FOLLOW_RECALL
from tests.fixtures.desk import Api
from tests.incidents.conftest import error_of
from tests.incidents.recalls.ml.world import DEPLOYMENT, hold

ROUTE = "deployments/reports/"


def report(desk, model, deployment=DEPLOYMENT, **options):
    response = desk.service.post(ROUTE, deployment=deployment, model=model, **options)
    assert response.status_code == 201, response.content
    return response.json()


def latest(recall):
    reports = read_ml_facts(recall, list(recall.holds.all()), Policy()).reports
    return {urn: each.model for urn, each in reports.items()}


def was_followed():
    return Work.objects.filter(task=FOLLOW_RECALL.name).delete()[0] == 1


def test_a_change_is_stored_audited_and_followed_and_a_heartbeat_is_not(desk, recall):
    first = report(desk, "churn/2", "CHURN-api")
    assert (first["deployment"], first["sender"], was_followed()) == (DEPLOYMENT, "service:pipeline", True)
    assert (report(desk, "churn/2"), was_followed()) == (first, False)
    report(desk, "churn@champion")
    assert (latest(recall), was_followed()) == ({DEPLOYMENT: "churn@champion"}, True)
    assert report(desk, "churn/2")["id"] != first["id"]
    assert desk.actions(incident=recall.incident_id).count("deployment.report") == 3


def test_a_report_from_before_the_recall_is_no_proof_but_the_next_heartbeat_is(desk, recall):
    report(desk, "churn/2")
    recall.created_at = timezone.now()
    recall.holds.update(created_at=recall.created_at)
    assert latest(recall) == {}
    report(desk, "churn/2")
    assert latest(recall) == {DEPLOYMENT: "churn/2"}


def test_a_name_counts_only_while_it_means_one_deployment(desk, recall):
    early, twin = (DEPLOYMENT.replace("churn-api,PROD", f"fraud-api,{env}") for env in ("PROD", "DEV"))
    assert (report(desk, "fraud/1", "fraud-api")["deployment"], was_followed()) == ("fraud-api", False)
    hold(recall, early)
    assert latest(recall) == {early: "fraud/1"}
    hold(recall, twin)
    assert latest(recall) == {}
    response = desk.service.post(ROUTE, deployment="fraud-api", model="fraud/1")
    assert (error_of(response), response.json()["error"]["candidates"]) == ((400, "asset_ambiguous"), [twin, early])


def test_reports_are_listed_by_urn_or_name_and_a_key_creates_one(desk, recall):
    key = {"Idempotency-Key": "deploy-1"}
    first = report(desk, "churn/1", headers=key)
    second = report(desk, "churn/2")
    report(desk, "fraud/1", "fraud-api")
    assert report(desk, "churn/1", headers=key) == first
    for name in (DEPLOYMENT, "churn-api"):
        assert desk.responder.get(ROUTE, deployment=name).json()["results"] == [second, first]
    assert len(desk.responder.get(ROUTE).json()["results"]) == 3


def test_bad_input_and_outsiders_store_nothing(desk):
    good = {"deployment": DEPLOYMENT, "model": "churn/2"}
    for flaw in (
        {"model": " "},
        {"model": ["x"]},
        {"model": "a\0"},
        {"deployment": None},
        {"deployment": "urn:li:tag:x"},
    ):
        assert error_of(desk.service.post(ROUTE, **good | flaw)) == (400, "invalid")
    assert desk.api("viewer").post(ROUTE, **good).status_code == 403
    assert (Api().post(ROUTE, **good).status_code, Api().get(ROUTE).status_code) == (401, 401)
    assert not DeploymentReport.objects.exists()
