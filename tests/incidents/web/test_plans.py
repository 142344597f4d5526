from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.actors import Actor
from approvals.decisions import approve, reject, why_not_decide
from approvals.models import Plan
from approvals.plans import Change
from approvals.policy import ApprovalsPolicy, Kind, Rule
from evaluation.sandbox.rest.faults import any_write
from incidents.core.services.incidents import resolve
from incidents.web.navigation import plans_awaiting
from tests.incidents.web.browser import Browser
from tests.incidents.web.builders import SYSTEM, new_incident, new_plan

TWO = ApprovalsPolicy(publish=Rule(approvers=2))


def tomorrow(monkeypatch):
    later = timezone.now() + timedelta(hours=25)
    monkeypatch.setattr(timezone, "now", lambda: later)


def why_disabled(page, label):
    [button] = page.buttons(label)
    assert button.has("disabled")
    return page.one(id=button["aria-describedby"]).text


def test_a_plan_shows_its_exact_content_and_terms_wherever_it_can_be_approved(incident, plan, browser):
    approver = browser("catalog-approver")
    for url in (f"/incidents/{incident.pk}/", "/approvals/", f"/plans/{plan.pk}/"):
        card = approver.open(url).one(id=f"plan-{plan.pk}")
        for effect in plan.effects.all():
            exact = [value.text for value in card.one(id=f"effect-{effect.pk}").all("dd")]
            assert sorted(exact) == sorted(" ".join(text.split()) for text in (effect.target, *effect.content.values()))
        assert f"1 catalog-approver, other than {incident.opened_by}" in card.text
        assert plan.digest in card.text
        assert card.all("time", datetime=plan.expires_at.strftime("%Y-%m-%dT%H:%M:%SZ"))
        assert [field["value"] for field in card.all(name="digest")] == [plan.digest] * 2


def test_a_disabled_button_says_why(browser):
    requester = browser("catalog-approver")
    first = browser("catalog-approver")
    url = f"/plans/{new_plan('belfry', actor=Actor.of_user(requester.user), policy=TWO).pk}/"
    for label in ("Approve", "Reject"):
        assert why_disabled(browser("admin").open(url), label) == "This needs the catalog-approver role."
    assert "You asked for this plan" in why_disabled(requester.open(url), "Approve")
    assert requester.page.buttons("Reject the plan")
    first.open(url)
    page = first.press("Approve")
    assert "still needs someone else's" in page.text
    assert "You have approved" in why_disabled(page, "Approve")


def test_the_requester_a_wrong_digest_and_a_stale_page_are_refused_in_the_timeline(desk, incident, plan, browser):
    asker = browser("catalog-approver", "responder")
    approver = browser("catalog-approver")
    approver.open(f"/plans/{plan.pk}/")
    page = approver.press("Approve", digest="0" * 64, reason="Looks right.")
    assert page.status == 409
    assert "not this plan's digest" in page.text
    assert "Looks right." in page.text
    asker.post(f"/incidents/{incident.pk}/diagnose/")
    desk.work()
    page = approver.press("Approve")
    assert page.status == 409
    assert "This plan is superseded" in page.text
    assert "Nothing was written." in page.text
    newer = Plan.objects.latest("pk")
    assert asker.post(f"/plans/{newer.pk}/approve/", digest=newer.digest).status_code == 403
    desk.work()
    assert desk.catalog.writes == []
    assert approver.open(f"/incidents/{incident.pk}/").text.count("Refused an attempt to approve plan") == 3


def test_a_rejected_plan_wrote_nothing_and_can_be_retried_while_it_still_stands(desk, incident, plan, browser):
    approver = browser("catalog-approver")
    responder = browser("responder")
    approver.open(f"/plans/{plan.pk}/")
    card = approver.press("Reject the plan", reason="Not now.").one("article")
    assert "Nothing was written." in card.text
    assert "Not now." in card.text
    assert why_disabled(approver.page, "Retry the plan") == "This needs the responder role."
    responder.open(f"/plans/{plan.pk}/")
    retried = responder.press("Retry the plan")
    assert retried.url == f"/plans/{Plan.objects.get(retry_of=plan).pk}/"
    assert not responder.open(f"/plans/{plan.pk}/").buttons("Retry the plan")

    approver.open(retried.url)
    approver.press("Reject the plan")
    resolve(SYSTEM, incident.pk)
    assert why_disabled(responder.open(retried.url), "Retry the plan") == "The incident was resolved."
    desk.work()
    assert desk.catalog.writes == []


def test_a_plan_past_its_expiry_reads_as_expired_before_the_sweep(browser, monkeypatch):
    plan = new_plan("belfry")
    approver = browser("catalog-approver", "responder")
    tomorrow(monkeypatch)
    page = approver.open(f"/plans/{plan.pk}/")
    assert page.one("article").all(css="status")[0].text == "Expired"
    assert "Nothing was written." in page.text
    assert not page.buttons("Approve")
    assert "Nothing was written." in approver.open("/approvals/").one(id="history").text


@pytest.mark.parametrize(
    ("fault", "outcome", "event"),
    [
        (lambda faults: faults.forget_writes(), "1 sent but not confirmed", "Sent, but not confirmed: add a tag to"),
        (lambda faults: faults.refuse(403, times=None, when=any_write), "1 failed", "Could not add a tag to"),
    ],
    ids=["uncertain", "failed"],
)
def test_a_write_that_did_not_land_is_never_shown_as_done_or_as_unsent(desk, incident, plan, fault, outcome, event):
    fault(desk.catalog.faults)
    approve(Actor.of_user(desk.approver.user), plan.pk, plan.digest)
    desk.work()
    page = Browser(desk.responder.user).open(f"/incidents/{incident.pk}/")
    assert f"0 of 3 changes written and read back; {outcome}." in page.text
    assert "Nothing was written" not in page.text
    assert event in page.one(id="timeline").text
    assert page.buttons("Retry the plan")


def test_a_long_plan_is_decided_only_where_all_of_it_shows(browser):
    approver = browser("catalog-approver")
    new_plan(new_incident().key, effects=30)
    page = approver.open("/approvals/")
    assert "And 18 more" in page.text
    assert not page.buttons("Approve")
    page = approver.follow(page.one("footer").one("a"))
    assert "Perform ring_bell on tower-29" in page.text
    assert page.buttons("Approve")


def test_one_change_to_thousands_of_targets_is_one_row_and_each_target_can_be_reached(browser):
    def rings(times, count, **more):
        return [Change("ring_bell", f"tower-{number}", {"times": times}, **more) for number in range(count)]

    approver = browser("catalog-approver")
    apart = [*rings(3, 2), Change("rest", "ringer", {}), *rings(3, 2)]
    plan = new_plan("belfry", changes=(*rings(1, 5000), *rings(2, 5000), *apart, *rings(1, 5000, fallback=True)))
    assert "Review its 10,005 changes to decide" in approver.open("/approvals/").text
    page = approver.open(f"/plans/{plan.pk}/")
    main, fallback = (
        [row.all("p")[0].text for row in rows.children if getattr(row, "tag", "")] for rows in page.all(css="effects")
    )
    many = ["Perform ring_bell on tower-0, tower-1 and 4,998 more"]
    pair = [f"Perform ring_bell on tower-{number}" for number in range(2)]
    assert (main, fallback) == ([*many, *many, *pair, "Perform rest on ringer", *pair], many)
    assert page.buttons("Approve")
    assert len(page.response.content) < 60_000

    fold = page.all(css="fold")[1]
    assert fold.all("code")[-1].text == "tower-24"
    assert fold.one("a").text == "And 4,975 more"
    rest = approver.follow(fold.one("a"))
    assert [value.text for value in rest.all(css="exact")[0].all("dd")] == ["tower-25", "2"]
    assert approver.follow(rest.one("a", rel="next")).all("dd")[0].text == "tower-125"
    matches = approver.open(f"/plans/{plan.pk}/changes/", q="tower-4999").one(css="effects").all("li")
    assert ["Only if this fails" in row.text for row in matches] == [False, False, True]
    assert approver.open(f"/plans/{plan.pk}/changes/", start="x").status == 400


def test_the_queue_puts_first_exactly_the_plans_that_the_service_would_let_me_approve(browser, monkeypatch):
    approver = browser("catalog-approver")
    me = Actor.of_user(approver.user)
    overdue = new_plan("overdue")
    tomorrow(monkeypatch)
    mine = [new_plan("first"), new_plan("second", policy=TWO)]
    others = [new_plan("asked", actor=me), new_plan("ml", kind=Kind.BASELINE), new_plan("half", policy=TWO)]
    approve(me, others[-1].pk, others[-1].digest)
    rejected = new_plan("rejected")
    reject(me, rejected.pk, rejected.digest)

    assert (
        set(plans_awaiting(me))
        == {plan for plan in Plan.objects.all() if why_not_decide(me, plan) is None}
        == set(mine)
    )
    page = approver.open("/approvals/")
    for section, plans in (("mine", mine), ("others", others)):
        assert [card["id"] for card in page.one(id=section).all("article")] == [f"plan-{plan.pk}" for plan in plans]
    history = [link["href"] for link in page.one(id="history").all("a")]
    assert history == [f"/plans/{rejected.pk}/", f"/plans/{overdue.pk}/"]
    assert page.one(id="sections").one(css="count").text == "2 waiting for you"
