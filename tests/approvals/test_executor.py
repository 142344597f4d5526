import pytest
from django.db import connection
from msgspec.structs import replace

from approvals.decisions import approve, reject
from approvals.executor import run_plan
from approvals.handlers import Skip
from approvals.models import Decision, Effect, Plan, TargetLease, Work
from approvals.people import revoke_role, set_active
from approvals.plans import Change, possibly_written, supersede
from approvals.roles import Role
from approvals.work import enqueue
from tests.approvals.doubles import (
    SYSTEM,
    Crash,
    Down,
    actions,
    at_once,
    end_target_leases,
    end_work_leases,
    last_entry,
    make_plan,
    raises,
    states,
    triggers_off,
)


def test_an_approved_plan_is_sent_once_read_back_and_audited(world, approved):
    plan = approved("a", "b")

    world.run(plan)
    world.run(plan)

    assert (plan.state, states(plan), world.sent) == ("applied", ["applied"] * 2, ["a", "b"])
    assert plan.effects.first().result == {"route": "direct"}
    assert world.ended == [(plan.pk, "applied")]
    assert not TargetLease.objects.exists()
    assert actions(topic="incident:1")[:9] == [
        *["plan.propose", "plan.approve", "plan.approved", "plan.running"],
        *["effect.sending", "effect.applied"] * 2,
        "plan.applied",
    ]


@pytest.mark.parametrize("state", ["pending", "rejected", "superseded"])
def test_a_direct_call_on_an_unapproved_plan_sends_nothing(world, approver, state):
    plan = make_plan()
    if state == "rejected":
        reject(approver, plan.pk, plan.digest)
    if state == "superseded":
        supersede(SYSTEM, plan.subject, "Resolved.")

    assert (world.run(plan).state, world.sent, world.ended) == (state, [], [])
    assert last_entry().action == "plan.run.refused"


def test_a_message_for_no_row_or_for_another_tasks_row_does_nothing(world, approved):
    other = enqueue("headwater.diagnose", "read", approved().pk)
    run_plan(other.pk, world.hooks())
    run_plan(other.pk + 1, world.hooks())
    other.refresh_from_db()
    assert (world.sent, other.state) == ([], "queued")


@pytest.mark.parametrize("state", ["approved", "running"])
def test_a_forged_state_sends_nothing(world, state):
    plan = make_plan()
    with triggers_off():
        Plan.objects.update(state=state)
    assert (world.run(plan).state, world.sent) == ("failed", [])
    assert "needs the approval of 1 more catalog-approver" in plan.reason


def test_a_decision_copied_from_another_plan_sends_nothing(world, approved):
    genuine = approved(subject="incident:2").decisions.get()
    plan = make_plan()
    Decision.objects.create(plan=plan, user=genuine.user, decision="approve", digest=plan.digest, seal=genuine.seal)
    Plan.objects.filter(pk=plan.pk).update(state="approved")
    assert (world.run(plan).state, world.sent) == ("failed", [])


@pytest.mark.parametrize(
    "alter",
    [
        lambda plan: plan.effects.filter(target="b").update(content={"value": "evil"}),
        lambda plan: plan.effects.filter(target="b").update(target="z"),
        lambda plan: plan.effects.filter(target="b").delete(),
        lambda plan: plan.effects.all().delete(),
        lambda plan: Effect.objects.create(plan=plan, position=2, type="set", target="z", content={}),
        lambda plan: Plan.objects.update(policy={"approvers": {}, "expiry": "P1D"}),
        lambda plan: Plan.objects.update(fingerprint="v2"),
    ],
    ids=["content", "target", "one removed", "all removed", "added", "policy", "fingerprint"],
)
def test_an_altered_plan_sends_nothing(world, approved, alter):
    plan = approved("a", "b")
    with triggers_off():
        alter(plan)
    assert (world.run(plan).state, world.sent) == ("failed", [])
    assert "not what was approved" in plan.reason


def test_an_effect_altered_between_sends_stops_the_plan(world, approved):
    def alter():
        with triggers_off():
            Effect.objects.filter(target="b").update(content={"value": "evil"})

    world.after_send = [alter]
    assert (world.run(approved("a", "b")).state, world.sent) == ("failed", ["a"])


def test_a_role_revoked_before_execution_stops_it(world, approved, approver):
    plan = approved()
    revoke_role(SYSTEM, approver.user, Role.CATALOG_APPROVER)
    assert (world.run(plan).state, world.sent, world.ended) == ("failed", [], [(plan.pk, "failed")])


def test_a_deactivated_approver_stops_it(world, approved, approver):
    plan = approved()
    set_active(SYSTEM, approver.user, active=False)
    assert (world.run(plan).state, world.sent) == ("failed", [])


def test_a_role_revoked_between_effects_stops_the_rest(world, approved, approver):
    world.after_send = [lambda: revoke_role(SYSTEM, approver.user, Role.CATALOG_APPROVER)]
    plan = world.run(approved("a", "b"))
    assert (plan.state, states(plan), world.sent) == ("failed", ["applied", "pending"], ["a"])


def test_a_plan_that_did_not_start_in_time_expires(world, approved, skip_ahead):
    plan = approved()
    skip_ahead(hours=24)
    assert (world.run(plan).state, world.sent) == ("expired", [])


def test_a_plan_that_has_started_outlives_its_expiry(world, approved, skip_ahead):
    world.after_send = [lambda: skip_ahead(days=2)]
    assert world.run(approved("a", "b")).state == "applied"


def test_a_changed_subject_supersedes_before_the_start_and_fails_after(world, approved):
    plan = world.run(approved(fingerprint="v0"))
    assert (plan.state, plan.reason, world.sent) == ("superseded", "The subject has changed.", [])

    world.after_send = [lambda: setattr(world, "fingerprint", "v2")]
    assert (world.run(approved("a", "b")).state, world.sent) == ("failed", ["a"])


def test_an_unknown_effect_type_fails_before_any_is_sent(world, approved):
    plan = world.run(approved(effects=(Change("set", "a", {}), Change("launch", "b", {}))))
    assert (plan.state, plan.reason, world.sent) == ("failed", "This worker cannot perform launch.", [])


def test_a_timeout_after_the_write_landed_is_not_sent_again(world, approved):
    world.after_send = [raises(Down("timed out"))]
    assert (world.run(approved()).state, world.sent) == ("applied", ["a"])


def test_a_write_that_shows_late_is_read_back_before_it_is_sent_again(world, approved):
    world.before_send = [raises(Down("timed out"))]
    plan = world.run(approved())
    assert (plan.state, states(plan)) == ("running", ["uncertain"])

    world.values["a"] = {"value": "on"}
    end_work_leases()

    assert (world.run(plan).state, world.sent) == ("applied", ["a"])


def test_each_effect_gets_its_own_attempts(world, approved, settings):
    settings.HEADWATER_RETRY_ATTEMPTS = 2
    world.before_send = [raises(Down("busy")), None] * 3
    plan = approved("a", "b", "c")
    for _ in range(4):
        end_work_leases()
        world.run(plan)
    assert (plan.state, world.sent) == ("applied", list("aabbcc"))


def test_a_lasting_fault_fails_the_plan_and_shows_what_landed(world, approved, settings):
    settings.HEADWATER_RETRY_ATTEMPTS = 3
    world.before_send = [None, *[raises(Down("DataHub is down."))] * 3]
    plan = approved("a", "b", "c")
    for expected in ("running", "running", "failed"):
        end_work_leases()
        assert world.run(plan).state == expected
    assert plan.reason == "Gave up after 3 attempts: DataHub is down."
    assert (states(plan), world.ended) == (["applied", "uncertain", "pending"], [(plan.pk, "failed")])


def test_a_write_that_is_accepted_and_not_kept_never_counts(world, approved, settings):
    settings.HEADWATER_RETRY_ATTEMPTS = 1
    world.after_send = [world.values.clear]
    plan = world.run(approved())
    assert (plan.state, states(plan)) == ("failed", ["uncertain"])
    assert "reading it back does not show it" in plan.reason


def test_any_other_error_fails_the_plan_at_once(world, approved):
    world.before_send = [raises(PermissionError("no privilege"))]
    plan = world.run(approved("a", "b"))
    assert (plan.state, plan.reason, states(plan)) == ("failed", "PermissionError: no privilege", ["failed", "pending"])
    assert Work.objects.get().state == "failed"
    assert not TargetLease.objects.exists()


def test_a_skip_and_a_read_backs_result_are_kept(world, approved):
    world.handler = replace(
        world.handler,
        send=lambda effect: Skip("Another incident needs it.") if effect.target == "a" else {"route": "sdk"},
        read_back=lambda effect: {"version": 3},
    )
    plan = world.run(approved("a", "b"))
    assert plan.state == "applied"
    assert list(plan.effects.values_list("state", "result")) == [
        ("skipped", {"skipped": "Another incident needs it."}),
        ("applied", {"route": "sdk", "version": 3}),
    ]


@pytest.mark.parametrize(("moment", "sent"), [("before_send", ["a", "a"]), ("after_send", ["a"])])
def test_a_killed_workers_plan_resumes_once_its_send_must_be_over(world, approved, moment, sent):
    setattr(world, moment, [raises(Crash())])
    plan = approved()
    with pytest.raises(Crash):
        world.run(plan)

    end_work_leases()
    assert (world.run(plan).state, states(plan), world.sent) == ("running", ["sending"], ["a"])

    end_work_leases()
    end_target_leases()
    assert (world.run(plan).state, world.sent) == ("applied", sent)


def test_an_interrupted_step_that_is_not_repeatable_is_left_to_a_person(world, approved):
    world.handler, world.before_send = replace(world.handler, repeatable=False), [raises(Crash())]
    plan = approved()
    with pytest.raises(Crash):
        world.run(plan)
    end_work_leases()
    end_target_leases()
    assert (world.run(plan).state, states(plan), world.sent) == ("failed", ["uncertain"], ["a"])
    assert "not safe to repeat" in plan.reason


def test_a_plan_that_keeps_killing_its_worker_fails(world, approved, settings):
    settings.HEADWATER_RETRY_ATTEMPTS = 1
    world.before_send = [raises(Crash())]
    plan = approved()
    with pytest.raises(Crash):
        world.run(plan)
    end_work_leases()
    assert (world.run(plan).state, states(plan), world.ended) == ("failed", ["uncertain"], [(plan.pk, "failed")])


def test_a_paused_worker_that_was_replaced_records_and_sends_nothing_more(world, approved):
    plan = approved("a", "b")

    def replace_worker():
        end_work_leases()
        end_target_leases()
        world.run(plan)

    world.after_send = [replace_worker]
    world.run(plan)

    assert (plan.state, world.sent, world.ended) == ("applied", ["a", "b"], [(plan.pk, "applied")])
    assert actions().count("effect.applied") == 2


def test_a_target_stays_taken_while_its_holder_lives_even_past_the_timeout(world, approved):
    first = approved()
    second = approved(subject="incident:2", value="off")
    world.before_send = [lambda: (end_target_leases(), world.run(second))]

    world.run(first)
    assert (second.state, world.sent) == ("approved", ["a"])

    end_work_leases()
    assert (world.run(second).state, world.values) == ("applied", {"a": {"value": "off"}})


def test_a_send_that_may_yet_arrive_keeps_other_plans_off_its_target(world, approved, settings):
    settings.HEADWATER_RETRY_ATTEMPTS = 1
    world.before_send = [raises(Down("timed out"))]
    assert world.run(approved()).state == "failed"

    undo = approved(value="off")
    assert (world.run(undo).state, world.sent) == ("approved", ["a"])

    end_work_leases()
    end_target_leases()
    assert world.run(undo).state == "applied"


def test_an_undo_proposed_mid_run_covers_the_whole_plan_and_waits_for_it(world, approved):
    publish = approved("a", "b")
    undo = []

    def resolve():
        supersede(SYSTEM, "incident:1", "Resolved.")
        targets = [effect.target for effect in reversed(possibly_written("incident:1"))]
        undo.append(world.run(approved(*targets, value="off")))

    world.before_send = [resolve]
    assert (world.run(publish).state, undo[0].state) == ("applied", "approved")

    end_work_leases()
    assert world.run(undo[0]).state == "applied"
    assert world.values == {"a": {"value": "off"}, "b": {"value": "off"}}


def test_the_finishing_hook_commits_with_the_plan_or_not_at_all(world, approved):
    plan = approved()
    run_plan(Work.objects.get().pk, replace(world.hooks(), finished=raises(Down("later"))))
    plan.refresh_from_db()
    assert plan.state == "running"
    assert "plan.applied" not in actions()

    end_work_leases()
    assert (world.run(plan).state, world.sent) == ("applied", ["a"])


@pytest.mark.django_db(transaction=True)
def test_the_attempt_is_committed_before_a_send_that_holds_no_transaction(world, approved):
    seen = []
    world.before_send = [lambda: seen.extend([connection.in_atomic_block, *at_once(lambda: states(plan))])]
    plan = approved()
    world.run(plan)
    assert seen == [False, ["sending"]]


@pytest.mark.django_db(transaction=True)
def test_one_message_delivered_to_many_workers_sends_once(world, approver):
    plan = make_plan("a", "b")
    approve(approver, plan.pk, plan.digest)
    work_id = Work.objects.get().pk
    assert at_once(*[lambda: run_plan(work_id, world.hooks())] * 4) == [None] * 4
    assert (world.sent, world.ended) == (["a", "b"], [(plan.pk, "applied")])
