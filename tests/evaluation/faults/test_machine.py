"""Any order of decisions, role changes, recalls and work keeps the promises.

HEADWATER_TEST_PROFILE=long tries many more, and other ones each time.
"""

import os
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from approvals import chain, decisions, people
from approvals.errors import Refusal
from approvals.models import AuditEntry, Plan
from approvals.plans import expire_plans
from approvals.roles import Role
from evaluation.estate.records import Estate
from evaluation.faults.cases import COLUMNS, describe, repair
from evaluation.faults.observation import Decision, WorkloadLog
from evaluation.faults.promises import unapproved_writes
from evaluation.faults.recorders import WatchedCatalog, WriteRecorder
from incidents.core.services import incidents
from incidents.core.services.plans import retry_plan
from incidents.models import Hold
from incidents.recalls.services import lifecycle, waivers
from tests.fixtures.desk import now

pytestmark = pytest.mark.slow

LONG = os.environ.get("HEADWATER_TEST_PROFILE") == "long"
PROFILE = settings(
    max_examples=100 if LONG else 5,
    stateful_step_count=60 if LONG else 25,
    derandomize=not LONG,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
DECIDING = {Role.CATALOG_APPROVER, Role.RECOVERY_APPROVER}
TEAM = {
    "ann": {Role.RESPONDER, *DECIDING},
    "bob": {Role.RESPONDER, *DECIDING},
    "cyd": DECIDING,
    "dee": {Role.ADMIN, Role.RESPONDER},
}
POLICY = "approvals: {waiver: {approvers: 2}}"
ENDED = ("applied", "failed", "rejected", "expired", "superseded")

anyone = st.sampled_from(list(TEAM))
which = st.integers(0, 1)
picks = st.integers(0, 7)


def needs(plan):
    return (Role.RECOVERY_APPROVER, 2) if plan.kind == "waiver" else (Role.CATALOG_APPROVER, 1)


def pick(rows, number):
    """The simplest choice is the newest."""
    rows = list(rows.order_by("-pk"))
    return rows[number % len(rows)] if rows else None


class Team(RuleBasedStateMachine):
    """Its own record of roles, approvals and repairs says what may happen. Each run is rolled back."""

    def __init__(self, world):
        super().__init__()
        self.world, self.undo = world, ExitStack()
        block = transaction.atomic()
        # As Django marks a test's own block, which the audit log then looks past.
        block._from_testcase = True
        self.undo.enter_context(block)
        self.undo.callback(transaction.set_rollback, True)
        world.desk.catalog.reset()
        world.desk.catalog.load_records(world.records)
        self.roles = {name: set(roles) for name, roles in TEAM.items()}
        self.inactive = set()
        self.approvers, self.askers, self.ended = defaultdict(set), defaultdict(set), {}
        self.clean = set()
        self.holds = set()
        self.waived = set()

    def teardown(self):
        with self.undo:
            assert chain.verify().outcome == "intact"

    def has(self, name, role):
        return role in self.roles[name] and name not in self.inactive

    def is_approved(self, plan):
        role, count = needs(plan)
        return sum(self.has(name, role) for name in self.approvers[plan.pk]) >= count

    def may_decide(self, name, plan, verdict="approve"):
        barred = self.world.actors[name].user.pk in plan.requesters or name in self.approvers[plan.pk]
        return plan.state == "pending" and self.has(name, needs(plan)[0]) and not (verdict == "approve" and barred)

    def attempt(self, allowed, service, name, *arguments):
        """It succeeds just when it is allowed to, and is audited when it is not."""
        before = AuditEntry.objects.count()
        with ExitStack() if allowed else pytest.raises(Refusal):
            service(self.world.actors[name], *arguments)
        assert allowed or AuditEntry.objects.count() > before
        return allowed

    def ask(self, service, name, *arguments):
        """Whether a responder's request fits is for the service to say. Nobody else's does."""
        if not self.has(name, Role.RESPONDER):
            self.attempt(False, service, name, *arguments)
            return
        newest = pick(Plan.objects.all(), 0).pk
        with suppress(Refusal):
            service(self.world.actors[name], *arguments)
        for plan in Plan.objects.filter(pk__gt=newest):
            self.askers[plan.pk].add(name)

    @initialize(short=st.sampled_from(range(5)))
    def begin(self, short):
        """So many steps short of the end of one recall, with the other contained. Chance alone rarely gets far."""
        steps = [
            lambda: [self.ask(lifecycle.start_recall, "dee", incident) for incident in self.world.incidents],
            lambda: (self.work(30), self.approve_all_that_waits("work")),
            lambda: (self.repair_and_verify(0), self.waive("dee", 0)),
            lambda: self.approve_all_that_waits("work"),
        ]
        for step in steps[: len(steps) - short]:
            step()

    @rule(name=anyone, plan=picks, verdict=st.sampled_from(["approve", "reject"]), stale=st.booleans())
    def decide(self, name, plan, verdict, stale):
        plan = pick(Plan.objects.all(), plan)
        allowed = self.may_decide(name, plan, verdict) and not stale
        digest = "0" * 64 if stale else plan.digest
        if self.attempt(allowed, getattr(decisions, verdict), name, plan.pk, digest) and verdict == "approve":
            self.approvers[plan.pk].add(name)

    @rule(then=st.sampled_from(["work", "wait", "revoke"]))
    def approve_all_that_waits(self, then):
        for plan in Plan.objects.filter(state="pending").order_by("pk"):
            for name in TEAM:
                if not self.is_approved(plan) and self.may_decide(name, plan):
                    self.attempt(True, decisions.approve, name, plan.pk, plan.digest)
                    self.approvers[plan.pk].add(name)
        if then == "revoke":
            self.change_role("dee", "bob", Role.CATALOG_APPROVER, grant=False)
        if then != "wait":
            self.work(30)

    @rule(by=st.sampled_from(["dee", "ann"]), name=anyone, role=st.sampled_from(sorted(DECIDING)), grant=st.booleans())
    def change_role(self, by, name, role, grant):
        allowed = self.has(by, Role.ADMIN) and not (grant and by == name)
        service = people.grant_role if grant else people.revoke_role
        if self.attempt(allowed, service, by, self.world.actors[name].user, role):
            (self.roles[name].add if grant else self.roles[name].discard)(role)

    @rule(name=st.sampled_from(["ann", "bob", "cyd"]))
    def deactivate_or_restore(self, name):
        people.set_active(self.world.actors["dee"], self.world.actors[name].user, active=name in self.inactive)
        self.inactive ^= {name}

    @rule(
        service=st.sampled_from(
            [lifecycle.ask_verification, lifecycle.start_recall, waivers.ask_withdrawal, incidents.resolve]
        ),
        name=anyone,
        number=which,
    )
    def act(self, service, name, number):
        self.ask(service, name, self.world.incidents[number], "It seems right.")

    @rule(name=anyone, hold=picks)
    def waive(self, name, hold):
        if hold := pick(Hold.objects.all(), hold):
            self.ask(waivers.ask_waiver, name, hold.pk, "I looked.")

    @rule(name=anyone, plan=picks)
    def retry(self, name, plan):
        if plan := pick(Plan.objects.filter(state__in=ENDED), plan):
            self.ask(retry_plan, name, plan.pk)

    @rule(number=which)
    def repair_and_verify(self, number):
        estate = Estate(now())
        self.clean.update(repair(estate, self.world.cases[number]))
        self.world.desk.catalog.load_records(estate.records)
        self.ask(lifecycle.ask_verification, "dee", self.world.incidents[number])
        self.work(30)

    @rule()
    def let_a_day_pass(self):
        with mock.patch.object(timezone, "now", return_value=timezone.now() + timedelta(hours=25)):
            expire_plans()
        assert not Plan.objects.filter(state__in=("pending", "approved")).exists()

    @rule(times=st.integers(1, 8))
    def let_the_catalog_forget(self, times):
        self.world.desk.catalog.faults.forget_writes(times=times)

    @rule(rounds=st.sampled_from([1, 30]))
    def work(self, rounds):
        """Only what has its approvals at this moment may be written, or waived."""
        approved = [plan for plan in Plan.objects.exclude(state__in=ENDED) if self.is_approved(plan)]
        shown = [{"effects": list(plan.effects.values("type", "target", "content"))} for plan in approved]
        workload_log = WorkloadLog(decisions=[Decision(time.time(), "approve", plan) for plan in shown])
        writes = self.world.writes
        writes.clear()
        self.world.desk.work(rounds=rounds)
        assert not list(unapproved_writes(SimpleNamespace(workload_log=workload_log, writes=writes)))
        for effect in (effect for plan in shown for effect in plan["effects"] if effect["type"] == "release_hold"):
            self.waived.add((effect["content"]["incident"], effect["target"]))

    @invariant()
    def an_ended_plan_stays_so_and_its_asker_is_barred(self):
        for number, state, requesters in Plan.objects.values_list("pk", "state", "requesters"):
            assert self.ended.get(number, state) == state
            assert {self.world.actors[name].user.pk for name in self.askers[number]} <= set(requesters)
            assert state not in ("approved", "running", "applied") or self.approvers[number]
            self.ended |= {number: state} if state in ENDED else {}
        self.world.reached.update(Plan.objects.values_list("kind", "state"))

    @invariant()
    def only_proof_or_a_waiver_releases_a_hold(self):
        holds = list(Hold.objects.values_list("recall__incident", "asset", "state"))
        for incident, asset, state in holds:
            # The view of both sources is held once for each, and proven by that one's repair.
            source = self.world.cases[self.world.incidents.index(incident)].source
            assert state != "cleared" or (source if asset == self.world.joined else asset) in self.clean
            assert state != "waived" or (incident, asset) in self.waived
            self.world.reached.add(("hold", state))
        earlier = self.holds
        self.holds = {hold[:2] for hold in holds}
        assert earlier <= self.holds


@pytest.fixture
def witness():
    return WriteRecorder()


@pytest.fixture
def catalog(witness):
    with WatchedCatalog(witness) as sandbox:
        yield sandbox


def test_no_order_of_events_breaks_a_promise(desk, witness, make_actor, tmp_path):
    (tmp_path / "headwater.yaml").write_text(POLICY)
    estate = Estate(now())
    cases = describe(estate, 2, seed=0)
    derived = {column: [(case.source, column) for case in cases] for column in COLUMNS}
    sources = [case.source for case in cases]
    joined = estate.table("faults.both.view", sources, columns=COLUMNS, derived=derived, view=True)
    desk.catalog.load_records(estate.records)
    actors = {name: make_actor(*roles, name=name) for name, roles in TEAM.items()}
    opened = [incidents.open_incident(actors["ann"], given=urn, column="amount").pk for urn in sources]
    desk.work()
    world = SimpleNamespace(desk=desk, writes=witness.writes, records=estate.records, cases=cases, joined=joined)
    world.actors = actors
    world.incidents = opened
    world.reached = set()

    run_state_machine_as_test(lambda: Team(world), settings=PROFILE)

    # Or the invariants would hold for want of anything happening.
    assert world.reached >= {("contain", "applied"), ("close", "applied"), ("hold", "cleared"), ("hold", "waived")}
