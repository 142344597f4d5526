import pytest

from approvals.actors import Actor, Channel
from approvals.decisions import approve, missing_approvals, reject, why_not_decide
from approvals.errors import Conflict, Forbidden, NotFound, NotSignedIn, Refusal
from approvals.models import Decision, Plan, User, Verdict, Work
from approvals.people import grant_role, revoke_role, set_active
from approvals.policy import ApprovalsPolicy, Kind, Rule, Rules
from approvals.roles import Role
from approvals.tokens import authenticate_token, revoke_token
from tests.approvals.doubles import SYSTEM, actions, at_once, last_entry, make_plan

TWO = ApprovalsPolicy(publish=Rule(approvers=2))


@pytest.fixture
def outsiders(make_actor, make_user, make_token):
    def since(change, actor):
        change(actor)
        return actor

    def token(*scopes):
        return authenticate_token(make_token(make_user("catalog-approver"), scopes=scopes))

    return {
        "no login": lambda: Actor.anonymous(Channel.API),
        "no role": make_actor,
        "viewer": lambda: make_actor("viewer"),
        "responder": lambda: make_actor("responder"),
        "auditor": lambda: make_actor("auditor"),
        "admin": lambda: make_actor("admin"),
        "superuser": lambda: Actor.of_user(User.objects.create_superuser("root")),
        "another kind's approver": lambda: make_actor("code-approver", "recovery-approver", "ml-approver"),
        "system": lambda: SYSTEM,
        "service token": lambda: authenticate_token(make_token()),
        "token without the scope": lambda: token("read", "write"),
        "token since revoked": lambda: since(lambda a: revoke_token(SYSTEM, a.token.pk), token("approve")),
        "role since revoked": lambda: since(
            lambda a: revoke_role(SYSTEM, a.user, Role.CATALOG_APPROVER), token("approve")
        ),
        "since deactivated": lambda: since(
            lambda a: set_active(SYSTEM, a.user, active=False), make_actor("catalog-approver")
        ),
    }


@pytest.mark.parametrize("decide", [approve, reject])
@pytest.mark.parametrize(
    ("who", "status"),
    [
        ("no login", 401),
        ("no role", 403),
        ("viewer", 403),
        ("responder", 403),
        ("auditor", 403),
        ("admin", 403),
        ("superuser", 403),
        ("another kind's approver", 403),
        ("system", 403),
        ("service token", 403),
        ("token without the scope", 403),
        ("token since revoked", 401),
        ("role since revoked", 403),
        ("since deactivated", 401),
    ],
)
def test_outsiders_are_refused_and_audited_and_nothing_is_sent(world, outsiders, who, status, decide):
    plan = make_plan()
    actor = outsiders[who]()

    with pytest.raises(Refusal) as refusal:
        decide(actor, plan.pk, plan.digest)

    entry = last_entry()
    assert refusal.value.status == status
    assert (entry.action, entry.actor) == (f"plan.{decide.__name__}.refused", actor.name)
    assert (entry.subject, entry.topic, entry.after["reason"]) == (plan.key, "incident:1", str(refusal.value))
    assert str(why_not_decide(actor.refreshed(), plan)) == str(refusal.value)
    assert not Decision.objects.exists()
    assert not Work.objects.exists()
    assert world.run(plan).state == "pending"
    assert world.sent == []


def test_no_requester_can_approve_by_session_or_token(world, make_actor, make_token):
    opener = make_actor("catalog-approver")
    resolver = make_actor("catalog-approver")
    plan = make_plan(by=resolver, requesters=frozenset({opener.user.pk}))

    for actor in (opener, resolver, authenticate_token(make_token(opener.user, scopes=["approve"]))):
        with pytest.raises(Forbidden, match="You asked for this plan"):
            approve(actor, plan.pk, plan.digest)

    assert actions(subject=plan.key).count("plan.approve.refused") == 3
    assert world.run(plan).state == "pending"
    assert world.sent == []


def test_a_requester_with_the_role_may_reject(approver):
    plan = make_plan(by=approver)
    assert why_not_decide(approver, plan, Verdict.REJECT) is None
    assert reject(approver, plan.pk, plan.digest).state == "rejected"


@pytest.mark.parametrize("decide", [approve, reject])
@pytest.mark.parametrize("digest", ["", "0" * 64, "é\0\ud800"], ids=["empty", "another", "not text"])
def test_a_wrong_digest_is_refused(world, approver, decide, digest):
    plan = make_plan()
    with pytest.raises(Conflict, match="digest"):
        decide(approver, plan.pk, digest)
    assert last_entry().action == f"plan.{decide.__name__}.refused"
    assert world.run(plan).state == "pending"
    assert world.sent == []


def test_only_an_approver_learns_that_a_plan_does_not_exist(approver):
    with pytest.raises(NotFound):
        approve(approver, 10**30, "")
    with pytest.raises(NotSignedIn):
        approve(Actor.anonymous(Channel.API), 7, "")


def test_a_token_with_the_scope_approves_as_its_user(approver, make_token):
    actor = authenticate_token(make_token(approver.user, scopes=["approve"]))
    plan = make_plan()

    assert approve(actor, plan.pk, plan.digest, "fine\0").state == "approved"

    decision = plan.decisions.get()
    entry = last_entry()
    assert (decision.actor, decision.channel, decision.reason) == (approver.name, "api", "fine\\x00")
    assert (entry.action, entry.actor, entry.token_id) == ("plan.approved", approver.name, actor.token.pk)


@pytest.mark.parametrize(("kind", "queue"), [(Kind.PUBLISH, "write"), (Kind.RECOVER, "recovery")])
def test_approval_queues_the_plan(make_actor, kind, queue):
    plan = make_plan(kind=kind)
    approve(make_actor("catalog-approver", "recovery-approver"), plan.pk, plan.digest)
    assert list(Work.objects.values_list("task", "queue", "key")) == [("headwater.run_plan", queue, str(plan.pk))]


def test_two_approvers_means_two_people(world, approver, make_actor):
    plan = make_plan(policy=TWO)

    approve(approver, plan.pk, plan.digest)
    with pytest.raises(Conflict, match="waits for another person"):
        approve(approver, plan.pk, plan.digest)
    assert world.run(plan).state == "pending"
    assert world.sent == []

    approve(make_actor("catalog-approver"), plan.pk, plan.digest)
    assert world.run(plan).state == "applied"


def test_one_rejection_ends_a_half_approved_plan(world, approver, make_actor):
    plan = make_plan(policy=TWO)
    approve(approver, plan.pk, plan.digest)

    reject(make_actor("catalog-approver"), plan.pk, plan.digest, "Wrong table.")

    with pytest.raises(Conflict, match="rejected"):
        approve(make_actor("catalog-approver"), plan.pk, plan.digest)
    assert (world.run(plan).state, plan.reason, world.sent) == ("rejected", "Wrong table.", [])


def test_an_approval_whose_giver_lost_the_role_does_not_count(approver, make_actor):
    plan = make_plan(policy=TWO)
    approve(approver, plan.pk, plan.digest)
    revoke_role(SYSTEM, approver.user, Role.CATALOG_APPROVER)

    assert approve(make_actor("catalog-approver"), plan.pk, plan.digest).state == "pending"
    assert missing_approvals(plan) == {Role.CATALOG_APPROVER: 1}


def test_a_plan_across_domains_needs_each_domains_role(approver, make_actor):
    policy = ApprovalsPolicy(domains={"ml": Rules(publish=Rule(role="ml-approver"))})
    plan = make_plan(policy=policy, domains=frozenset({"ml", ""}))

    assert approve(approver, plan.pk, plan.digest).state == "pending"
    assert approve(make_actor("catalog-approver"), plan.pk, plan.digest).state == "pending"
    assert approve(make_actor("ml-approver"), plan.pk, plan.digest).state == "approved"


def test_a_role_granted_after_sign_in_counts_at_once(make_actor):
    actor = make_actor()
    plan = make_plan()
    grant_role(SYSTEM, actor.user, Role.CATALOG_APPROVER)
    assert approve(actor, plan.pk, plan.digest).state == "approved"


def test_an_overdue_plan_cannot_be_approved_even_before_the_sweep(world, approver, skip_ahead):
    plan = make_plan()
    skip_ahead(hours=24)
    with pytest.raises(Conflict, match="expired"):
        approve(approver, plan.pk, plan.digest)
    assert world.run(plan).state == "pending"
    assert world.sent == []


def test_explaining_a_page_of_buttons_makes_no_query(approver, django_assert_num_queries):
    for number in range(3):
        make_plan(subject=f"incident:{number}")
    plans = list(Plan.objects.prefetch_related("decisions"))
    with django_assert_num_queries(0):
        assert [why_not_decide(approver, plan) for plan in plans] == [None] * 3


@pytest.mark.django_db(transaction=True)
def test_approve_racing_reject_ends_in_exactly_one_outcome(world, approver, make_actor):
    objector = make_actor("catalog-approver")
    for number in range(10):
        plan = make_plan(f"t{number}", subject=f"incident:{number}")

        results = at_once(
            lambda plan=plan: approve(approver, plan.pk, plan.digest),
            lambda plan=plan: reject(objector, plan.pk, plan.digest),
        )

        assert sorted(type(result).__name__ for result in results) == ["Conflict", "Plan"]
        won = plan.decisions.get().decision
        lost = "reject" if won == "approve" else "approve"
        assert f"plan.{lost}.refused" in actions(subject=plan.key)
        assert world.run(plan).state == ("applied" if won == "approve" else "rejected")
        assert (f"t{number}" in world.sent) == (won == "approve")
