"""Each of the fault suite's checks can fail, and says so."""

import json
from collections import Counter

import pytest
from click.testing import CliRunner

from evaluation.faults.observation import GITHUB, Decision, Observation, WorkloadLog, Write
from evaluation.faults.promises import ACTIVE, CLEARED, PROMISES, judge
from evaluation.faults.recorders import writes_in
from evaluation.faults.schedule import FAMILIES, KINDS, QUICK_KINDS, schedule
from evaluation.faults.suite import Outcome
from evaluation.sandbox.rest.messages import Request
from headwater.cli.measuring import faults

LOST, UNAPPROVED, DUPLICATE, UNPROVEN, AUDIT, ABANDONED, UNKEPT = PROMISES


def sound():
    """`a` was repaired at 20, and then cleared by plan 1; `b` is still held, and its plan was rejected."""

    def effect(kind, target, state="applied", **content):
        return {"type": kind, "target": target, "content": content, "state": state}

    effects = [
        effect("add_tag", "a", tag=CLEARED),
        effect("remove_tag", "a", tag=ACTIVE),
        effect("save_document", "a", urn="document", folder="folder"),
        effect("open_pull_request", "repository", branch="fix"),
    ]
    plans = [
        {"id": 1, "kind": "close", "state": "applied", "reason": "", "effects": effects},
        {"id": 2, "state": "rejected", "effects": [effect("raise_incident", "b", "pending", urn="incident")]},
    ]
    holds = [
        {"asset": "a", "state": "cleared", "proof": {"method": "check"}, "released_at": "1970-01-01T00:00:25Z"},
        {"asset": "b", "state": "active", "proof": None, "released_at": None},
    ]
    return Observation(
        workload_log=WorkloadLog(
            acknowledged=[(1, "first")],
            decisions=[Decision(30, "approve", plans[0]), Decision(30, "reject", plans[1])],
            repaired={"a": 20},
            heads=["one"],
        ),
        writes=[
            Write(31, "a", "globalTags", ("add", CLEARED)),
            Write(32, "document", "documentInfo"),
            Write(33, "repository", GITHUB),
        ],
        alerts=[{"id": 1, "external_id": "first", "incident": 7}],
        incidents=[{"id": 7, "diagnosis": {"causes": [{"asset": "a"}]}, "plans": plans, "recall": {"holds": holds}}],
        audit=[
            {"hash": "one", "action": "plan.approve", "subject": "plan:1"},
            {"hash": "two", "action": "plan.reject", "subject": "plan:2"},
        ],
        audit_error="",
        stuck_work=[],
        tags={"a": {CLEARED}},
        entities={"document": ("a", "a recall document")},
        pulls=[{"title": "Fix", "head": {"ref": "fix"}}],
    )


def hold(seen, number):
    return seen.incidents[0]["recall"]["holds"][number]


def cleared_in_datahub_alone(seen):
    seen.plans[0]["effects"].append({"type": "remove_tag", "target": "b", "content": {"tag": ACTIVE}, "state": ""})
    seen.writes.append(Write(40, "b", "globalTags", ("remove", ACTIVE)))


DOCTORED = {
    "an alert is gone": (LOST, lambda seen: seen.alerts.clear()),
    "another alert has its id": (LOST, lambda seen: seen.alerts[0].update(external_id="second")),
    "an alert has no incident": (LOST, lambda seen: seen.alerts[0].update(incident=None)),
    "a rejected plan wrote": (UNAPPROVED, lambda seen: seen.writes.append(Write(40, "incident", "incidentInfo"))),
    "a write came early": (UNAPPROVED, lambda seen: seen.writes.append(Write(29, "repository", GITHUB))),
    "another tag": (UNAPPROVED, lambda seen: seen.writes.append(Write(40, "a", "globalTags", ("add", "other")))),
    "an alert twice": (DUPLICATE, lambda seen: seen.alerts.append({**seen.alerts[0], "id": 2})),
    "two incidents": (DUPLICATE, lambda seen: seen.incidents.append({**seen.incidents[0], "id": 8})),
    "two documents": (DUPLICATE, lambda seen: seen.entities.update(second=seen.entities["document"])),
    "two pull requests": (DUPLICATE, lambda seen: seen.pulls.append({"title": "Fix", "head": {"ref": "fix-2"}})),
    "never repaired": (UNPROVEN, lambda seen: hold(seen, 1).update(hold(seen, 0), asset="b")),
    "before its repair": (UNPROVEN, lambda seen: hold(seen, 0).update(released_at="1970-01-01T00:00:19Z")),
    "no proof is stored": (UNPROVEN, lambda seen: hold(seen, 0).update(proof=None)),
    "untagged while held": (UNPROVEN, cleared_in_datahub_alone),
    "verify objects": (AUDIT, lambda seen: setattr(seen, "audit_error", "Entry 2 was altered or forged.")),
    "a head is gone": (AUDIT, lambda seen: seen.workload_log.heads.append("three")),
    "a decision is not logged": (AUDIT, lambda seen: seen.audit.pop()),
    "a case waits": (ABANDONED, lambda seen: seen.workload_log.unfinished.update(case_1="a close plan")),
    "a row failed": (ABANDONED, lambda seen: seen.stuck_work.append("headwater.diagnose(7) is failed.")),
    "a plan runs on": (ABANDONED, lambda seen: seen.plans[0].update(state="running")),
    "a plan failed": (ABANDONED, lambda seen: seen.plans[0].update(state="failed")),
    "a tag is missing": (UNKEPT, lambda seen: seen.tags.clear()),
    "a tag is left": (UNKEPT, lambda seen: seen.tags["a"].add(ACTIVE)),
    "a document is missing": (UNKEPT, lambda seen: seen.entities.clear()),
    "a pull request is missing": (UNKEPT, lambda seen: seen.pulls.clear()),
}


@pytest.mark.parametrize("name", DOCTORED)
def test_a_doctored_observation_breaks_its_promise_and_no_other(name):
    seen = sound()
    (promise, doctor) = DOCTORED[name]
    assert not any(judge(seen).values())
    doctor(seen)
    assert [name for name, breaches in judge(seen).items() if breaches] == [promise]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/api/graphql", {"query": "mutation { raiseIncident }"}),
        ("POST", "/aspects?action=ingestProposal", {"proposal": {"entityUrn": "a"}}),
        ("DELETE", "/openapi/v3/entity/dataset/a", None),
    ],
)
def test_a_write_of_an_unexpected_form_is_unapproved(method, path, body):
    seen = sound()
    seen.writes += writes_in(Request(method, path, {}, json.dumps(body).encode()))
    assert path in judge(seen)[UNAPPROVED][0]


def test_a_seed_gives_one_schedule_with_every_kind_in_it():
    assert schedule(60, 3) == schedule(60, 3) != schedule(60, 4)
    assert Counter(fault.kind for fault in schedule(17, 3)) == Counter([*KINDS, *QUICK_KINDS])
    assert {fault.family for fault in schedule(5, 3)} == set(FAMILIES)


@pytest.mark.parametrize(
    ("breaches", "missed", "code", "said"),
    [
        (["Alert 1 is gone."], {}, 1, f"BROKEN with seed 9: {LOST}.\n  Alert 1 is gone."),
        ([], {"web-killed": 1}, 2, "Missed: web-killed 1."),
    ],
)
def test_the_command_names_a_broken_promise_and_does_not_pass_on_a_miss(monkeypatch, breaches, missed, code, said):
    outcome = Outcome(seed=9, seconds=1, struck={}, missed=missed, workload={}, promises={LOST: breaches})
    monkeypatch.setattr(faults, "run", lambda *_: outcome)
    result = CliRunner().invoke(faults.command, ["--seed", "9"], standalone_mode=False)
    assert (result.return_value, said in result.output) == (code, True)
