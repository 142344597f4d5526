"""DataHub receives no write without a standing approval."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.decisions import RUN_PLAN
from approvals.people import revoke_role
from approvals.roles import Role
from approvals.work import enqueue
from incidents.tasks.executor import run_plan
from incidents.tasks.sweep import sweep
from tests.fixtures.desk import Api
from tests.fixtures.people import OPERATOR
from tests.incidents.conftest import error_of


@pytest.fixture(autouse=True)
def nothing_is_written(desk):
    yield
    desk.work()
    assert desk.catalog.writes == []


def call_the_task(plan):
    run_plan(plan["id"])
    run_plan(enqueue(RUN_PLAN, "write", plan["id"]).pk)


def test_while_pending_even_if_the_task_is_called(desk, plan):
    call_the_task(plan)
    assert desk.plan(plan)["state"] == "pending"
    assert "plan.run.refused" in desk.actions()


def test_after_a_rejection(desk, plan):
    assert desk.decide(plan, "reject")["state"] == "rejected"
    call_the_task(plan)
    assert error_of(desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"])) == (409, "conflict")


@pytest.mark.parametrize("approved", [False, True])
def test_after_expiry(desk, plan, monkeypatch, approved):
    if approved:
        desk.decide(plan, work=False)
    tomorrow = timezone.now() + timedelta(hours=25)
    with monkeypatch.context() as clock:
        clock.setattr(timezone, "now", lambda: tomorrow)
        assert desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"]).status_code == 409
        sweep()
    call_the_task(plan)
    assert desk.plan(plan)["state"] == "expired"


@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.parametrize("action", ["diagnose", "resolve"])
def test_after_it_was_superseded(desk, incident, plan, action, approved):
    if approved:
        desk.decide(plan, work=False)
    plans = desk.act(incident, action)["plans"]
    call_the_task(plan)
    assert [plan["state"] for plan in plans] == ["superseded", "pending"][: 2 if action == "diagnose" else 1]


def test_when_the_role_is_revoked_before_execution(desk, plan):
    desk.decide(plan, work=False)
    revoke_role(OPERATOR, desk.approver.user, Role.CATALOG_APPROVER)
    desk.work()
    failed = desk.plan(plan)
    assert (failed["state"], "holds the role" in failed["reason"]) == ("failed", True)


CALLERS = {
    "no login": (lambda desk: Api(), 401),
    "viewer": (lambda desk: desk.api("viewer"), 403),
    "responder": (lambda desk: desk.api("responder"), 403),
    "admin": (lambda desk: desk.api("admin"), 403),
    "another kind of approver": (lambda desk: desk.api("code-approver"), 403),
    "service token": (lambda desk: desk.service, 403),
    "token without the scope": (lambda desk: desk.api("catalog-approver", scopes=("read", "write")), 403),
}


@pytest.mark.parametrize("verdict", ["approve", "reject"])
@pytest.mark.parametrize("caller", CALLERS)
def test_a_decision_by_anyone_else_is_refused_and_audited(desk, incident, plan, caller, verdict):
    make, status = CALLERS[caller]
    assert make(desk).post(f"plans/{plan['id']}/{verdict}/", digest=plan["digest"]).status_code == status
    assert desk.actions(incident=incident["id"])[-1] == f"plan.{verdict}.refused"
    assert desk.plan(plan)["state"] == "pending"


def test_a_wrong_digest_is_refused_and_audited(desk, incident, plan):
    assert error_of(desk.approver.post(f"plans/{plan['id']}/approve/", digest="0" * 64)) == (409, "conflict")
    assert desk.actions(incident=incident["id"])[-1] == "plan.approve.refused"


@pytest.mark.parametrize("how", ["incident", "alert", "diagnose", "reopen", "retry"])
def test_the_requester_cannot_approve(desk, symptom, how):
    if how in ("incident", "alert"):
        body = desk.approver.post(f"{how}s/", asset=symptom).json()
        incident = {"id": body.get("incident", body["id"])}
    else:
        incident = desk.diagnosed(symptom)
        if how == "reopen":
            desk.act(incident, "resolve")
        path = (
            f"plans/{desk.decide(incident['plans'][0], 'reject')['id']}"
            if how == "retry"
            else f"incidents/{incident['id']}"
        )
        assert desk.approver.post(f"{path}/{how}/").status_code in (200, 201)
    desk.work()
    plan = desk.incident(incident)["plans"][-1]
    refusal = desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"])
    assert (refusal.status_code, "You asked" in refusal.json()["error"]["message"]) == (403, True)
    assert desk.actions(incident=incident["id"])[-1] == "plan.approve.refused"


def test_a_domain_can_ask_for_two_approvers(desk, symptom, tmp_path):
    (tmp_path / "headwater.yaml").write_text("approvals: {domains: {'urn:li:domain:sales': {publish: {approvers: 2}}}}")
    plan = desk.decide(desk.diagnosed(symptom)["plans"][0])
    assert (plan["state"], plan["approvers"]) == ("pending", {"catalog-approver": 2})


def test_the_requester_stays_one_when_others_resolve_and_reopen(desk, symptom):
    incident = desk.approver.post("incidents/", asset=symptom).json()
    desk.act(incident, "resolve")
    plan = desk.act(incident, "reopen")["plans"][-1]
    assert desk.approver.post(f"plans/{plan['id']}/approve/", digest=plan["digest"]).status_code == 403
