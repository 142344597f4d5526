from datetime import timedelta

import pytest
from django.db import DatabaseError
from django_fsm import TransitionNotAllowed

from approvals.decisions import approve, reject
from approvals.errors import Conflict, Forbidden, Invalid
from approvals.models import Plan
from approvals.plans import Change, possibly_written, propose, retry
from approvals.policy import ApprovalsPolicy, Rule
from approvals.sweep import sweep
from tests.approvals.doubles import POLICY, SYSTEM, actions, at_once, last_entry, make_plan, proposal, raises, sql

pytestmark = pytest.mark.django_db


def test_a_newer_plan_supersedes_an_approved_one_that_has_not_started(world, approved):
    old = approved()
    other = approved("b", subject="incident:2")

    new = make_plan()

    assert world.run(old).state == "superseded"
    assert world.sent == []
    assert (new.state, world.run(other).state) == ("pending", "applied")


def test_nothing_to_change_is_no_plan_and_ends_the_waiting_one():
    old = make_plan()
    assert propose(SYSTEM, proposal(effects=()), POLICY) is None
    assert list(Plan.objects.values_list("pk", "state")) == [(old.pk, "superseded")]


@pytest.mark.django_db(transaction=True)
def test_racing_proposals_leave_one_plan_pending():
    assert all(isinstance(result, Plan) for result in at_once(*[make_plan] * 4))
    assert list(Plan.objects.order_by("pk").values_list("state", flat=True)) == ["superseded"] * 3 + ["pending"]


def test_content_that_postgres_would_respell_still_matches_its_digest(world, approved):
    content = {"z": [1e22, -0.0, 1.0, 1e-7, float("nan")], "a\0": "\ud83d x\0", "set": {2, 1}}
    plan = approved(effects=(Change("set", "t\0", content),), title="\udc80")
    assert world.run(plan).state == "applied"
    assert world.values["t\\x00"]["a\\x00"] == "\\ud83d x\\x00"


def test_a_subject_too_long_to_index_is_refused_and_the_longest_is_not():
    longest = "".join(chr(0x20000 + number * 37) for number in range(600))
    assert make_plan(subject=longest).state == "pending"
    with pytest.raises(Invalid, match="600"):
        make_plan(subject=longest + "x")


def test_the_sweep_expires_plans_by_the_policy_they_were_made_under(world, approved, skip_ahead):
    brief = ApprovalsPolicy(publish=Rule(expiry=timedelta(hours=1)))
    waiting = make_plan(policy=brief)
    ready = approved(subject="incident:2", policy=brief)
    later = make_plan(subject="incident:3")
    skip_ahead(hours=2)

    assert sweep().expired == 2

    assert [world.run(plan).state for plan in (waiting, ready, later)] == ["expired", "expired", "pending"]
    assert "plan.expired" in actions(subject=waiting.key)
    assert world.sent == []


def test_a_retry_is_a_new_plan_that_needs_its_own_approval(world, approver, make_actor):
    opener = make_actor("responder")
    retrier = make_actor("responder")
    old = make_plan("a", "b", by=opener)
    reject(approver, old.pk, old.digest)

    new = retry(retrier, old.pk, ApprovalsPolicy(publish=Rule(approvers=2)))

    assert (new.retry_of, new.terms.approvers) == (old, {"catalog-approver": 2})
    assert new.requesters == [opener.user.pk, retrier.user.pk]
    assert [effect.target for effect in new.effects.all()] == ["a", "b"]
    with pytest.raises(Conflict, match="digest"):
        approve(approver, new.pk, old.digest)
    assert world.run(new).state == "pending"
    assert world.sent == []


def test_retrying_a_failed_plan_leaves_out_what_landed(world, approved):
    world.before_send = [None, raises(ValueError("no"))]
    old = world.run(approved("a", "b", "c"))
    assert [effect.target for effect in retry(SYSTEM, old.pk, POLICY).effects.all()] == ["b", "c"]


def test_an_overdue_plan_can_be_retried_with_fresh_effects(skip_ahead):
    old = make_plan()
    skip_ahead(days=2)
    with pytest.raises(Conflict, match="Nothing is left"):
        retry(SYSTEM, old.pk, POLICY, proposal(effects=()))

    new = retry(SYSTEM, old.pk, POLICY, proposal("z", fingerprint="v2"))

    assert (new.retry_of.state, new.fingerprint, new.effects.get().target) == ("expired", "v2", "z")


def test_retry_is_refused_to_a_viewer_for_a_live_plan_and_behind_a_newer_plan(approver, make_actor):
    old = make_plan()
    with pytest.raises(Conflict, match="is pending"):
        retry(SYSTEM, old.pk, POLICY)
    reject(approver, old.pk, old.digest)
    with pytest.raises(Forbidden):
        retry(make_actor("viewer"), old.pk, POLICY)
    newer = make_plan(value="off")
    with pytest.raises(Conflict, match=f"Plan {newer.pk} has taken"):
        retry(SYSTEM, old.pk, POLICY)
    assert actions(topic="incident:1").count("plan.retry.refused") == 3


def test_an_undo_covers_what_was_tried_and_not_what_never_was(world, approved):
    make_plan("never")
    world.before_send = [None, raises(ValueError("no"))]
    world.run(approved("a", "b", "c"))
    assert [effect.target for effect in possibly_written("incident:1")] == ["a", "b"]


def test_a_plans_entries_are_listed_under_its_topic():
    plan = make_plan(subject="incident:1/recall", topic="incident:1")
    assert (last_entry().topic, last_entry().after["digest"]) == ("incident:1", plan.digest)


def test_the_model_allows_no_shortcut():
    plan = make_plan()
    with pytest.raises(AttributeError):
        plan.state = "approved"
    with pytest.raises(TransitionNotAllowed):
        plan.start()


COPY_PLAN = """INSERT INTO approvals_plan SELECT (jsonb_populate_record(p, '{"id": 0, "state": "approved",
    "subject": "s"}')).* FROM approvals_plan p LIMIT 1"""
COPY_EFFECT = """INSERT INTO approvals_effect SELECT (jsonb_populate_record(e, '{"id": 0, "position": 1}')).*
    FROM approvals_effect e LIMIT 1"""
COPY_DECISION = """INSERT INTO approvals_decision SELECT (jsonb_populate_record(d, '{"id": 0,
    "decision": "approve"}')).* FROM approvals_decision d"""


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("UPDATE approvals_plan SET state = 'approved' WHERE state = 'pending'", "only by its decisions"),
        ("UPDATE approvals_plan SET state = 'running' WHERE state = 'pending'", "Invalid transition"),
        ("UPDATE approvals_plan SET state = 'approved' WHERE state = 'rejected'", "Invalid transition"),
        ("UPDATE approvals_plan SET state = 'pending' WHERE state = 'rejected'", "Invalid transition"),
        ("UPDATE approvals_plan SET digest = 'x'", "cannot be changed"),
        ("UPDATE approvals_plan SET requesters = '{7}'", "cannot be changed"),
        ("UPDATE approvals_plan SET policy = '{}'", "cannot be changed"),
        ("UPDATE approvals_plan SET expires_at = expires_at + interval '1 day'", "cannot be changed"),
        ("DELETE FROM approvals_plan", "Cannot delete"),
        (COPY_PLAN, "begins pending"),
        ("UPDATE approvals_effect SET content = '{}'", "cannot be changed"),
        ("UPDATE approvals_effect SET target = 'z'", "cannot be changed"),
        ("UPDATE approvals_effect SET state = 'applied'", "running plan"),
        ("DELETE FROM approvals_effect", "Cannot delete"),
        (COPY_EFFECT, "cannot be added"),
        ("UPDATE approvals_decision SET decision = 'approve'", "cannot be changed"),
        ("DELETE FROM approvals_decision", "Cannot delete"),
        (COPY_DECISION, "pending plan"),
    ],
)
def test_postgres_refuses_what_the_services_would(approver, statement, complaint):
    make_plan()
    rejected = make_plan(subject="incident:2")
    reject(approver, rejected.pk, rejected.digest)
    with pytest.raises(DatabaseError, match=complaint):
        sql(statement)
