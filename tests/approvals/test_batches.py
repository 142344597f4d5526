"""Effects that are sent together, and plans that list a fallback."""

import pytest
from msgspec.structs import replace

from approvals.handlers import BatchHandler, Skip
from approvals.models import AuditEntry, Effect
from approvals.plans import Change
from tests.approvals.doubles import Crash, Down, end_target_leases, end_work_leases, raises, states, triggers_off


@pytest.fixture
def calls(world):
    """Makes the world take three at a time, and gives the targets of each call."""
    made = []

    def send(effects):
        made.append([effect.target for effect in effects])
        return [Skip("Not wanted.") if effect.target == "skip" else world.send(effect) for effect in effects]

    world.handler = BatchHandler(send=send, read_back=lambda effects: list(map(world.read_back, effects)), size=3)
    return made


def changes(*pairs, fallback=False):
    return tuple(Change("set", target, {"value": value}, fallback) for target, value in pairs)


def run_to_the_end(world, plan):
    for _ in range(20):
        end_work_leases()
        if world.run(plan).state != "running":
            break
    return plan


def test_only_neighbours_that_differ_in_their_target_alone_share_a_call(world, calls, approved):
    pairs = [("a", 1), ("skip", 1), ("c", 1), ("d", 1), ("e", 2), ("f", 2), ("e", 2)]
    plan = world.run(approved(effects=changes(*pairs)))
    assert calls == [["a", "skip", "c"], ["d"], ["e", "f"], ["e"]]
    assert (plan.state, states(plan)[:3]) == ("applied", ["applied", "skipped", "applied"])
    assert AuditEntry.objects.filter(action="effect.applied").earliest("id").after["targets"] == ["a", "c"]


def test_after_a_crash_in_a_batch_only_what_did_not_land_is_sent(world, calls, approved):
    plan = approved("a", "b", "c", "d")
    world.after_send = [None, raises(Crash())]
    with pytest.raises(Crash):
        world.run(plan)
    end_work_leases()
    assert (world.run(plan).state, len(calls)) == ("running", 1)
    end_target_leases()
    assert (run_to_the_end(world, plan).state, calls[1:]) == ("applied", [["c"], ["d"]])


def test_a_fallback_is_not_sent_when_the_plan_works(world, approved):
    plan = world.run(approved(effects=changes(("a", "off")) + changes(("a", "on"), fallback=True)))
    assert (plan.state, states(plan), world.values) == ("applied", ["applied", "skipped"], {"a": {"value": "off"}})


@pytest.mark.parametrize("errors", [[ValueError("no")], [Down("down")] * 6])
def test_a_fallback_is_sent_once_the_plan_has_failed_for_good(world, approved, errors):
    plan = approved(effects=changes(("a", "off"), ("b", "off")) + changes(("a", "on"), fallback=True))
    # The fallback's first attempt fails too, and it has attempts of its own.
    world.before_send = [None, *map(raises, errors), raises(Down("down"))]
    run_to_the_end(world, plan)
    assert (plan.state, states(plan)[-1], world.values) == ("failed", "applied", {"a": {"value": "on"}})
    assert str(errors[0]) in plan.reason
    assert plan.reason.endswith("Its fallback was applied.")
    assert world.ended == [(plan.pk, "failed")]


def test_a_plan_that_no_longer_stands_sends_no_fallback(world, approved):
    plan = approved(effects=changes(("a", "off"), ("b", "off")) + changes(("a", "on"), fallback=True))
    world.after_send = [lambda: setattr(world, "fingerprint", "v2")]
    assert (world.run(plan).state, world.sent) == ("failed", ["a"])


def test_the_digest_covers_which_effects_are_the_fallback(world, approved):
    plan = approved(effects=(*changes(("a", "off")), replace(changes(("a", "on"))[0], fallback=True)))
    with triggers_off():
        Effect.objects.update(fallback=False)
    assert (world.run(plan).state, world.sent) == ("failed", [])
