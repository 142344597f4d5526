"""Deciding a plan by a note."""

import re

import pytest

from approvals.actors import Actor
from approvals.models import Decision
from approvals.plans import Change, Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from incidents.integrations.pagerduty.services.links import linked_user
from tests.incidents.integrations.pagerduty.world import PERSON
from tests.incidents.web.browser import Browser

PAGE = "/account/pagerduty/"
OTHER = {**PERSON, "id": "PUSER02"}


@pytest.fixture
def incident(world):
    world.with_api_key()
    world.configure(approve_by_note=True)
    return world.alert(world.orders)


@pytest.fixture
def write(world, incident):
    """Adds a note, and gives Headwater's answer."""

    def write(content, agent=PERSON, **data):
        page = world.pagerduty.pages[0]
        world.pagerduty.annotate(page, content, agent)
        world.pagerduty.webhooks[-1]["event"]["data"].update(data)
        count = len(page.notes)
        world.post(world.pagerduty.webhooks.pop())
        world.desk.work()
        return "\n".join(page.notes[count:])

    return write


def code_for(browser):
    browser.open(PAGE)
    return re.search(r"link headwater \w+", browser.press("Get a code").text)[0]


def link(write, user, agent=PERSON):
    browser = Browser(user)
    assert "confirm the link" in write(code_for(browser), agent)
    browser.open(PAGE)
    browser.press("Confirm the link")
    return browser


def command_in(world):
    return world.pagerduty.pages[0].notes[1].splitlines()[-1]


def test_a_linked_approver_approves_by_the_note_that_we_quote(world, incident, write, make_user):
    user = make_user("catalog-approver")
    command = command_in(world)
    link(write, user)
    assert f"{user.username} approved plan" in write(f" {command.capitalize()}\n")
    assert world.desk.plan(incident["plans"][0])["state"] == "applied"
    assert "This plan is applied" in write(command)
    world.settle()
    assert list(Decision.objects.values_list("user", "channel")) == [(user.pk, "pagerduty")]


def test_no_other_note_decides_anything(world, incident, write, make_user):
    command = command_in(world)
    approver = make_user("catalog-approver", name="On-Call")
    assert "Only a PagerDuty user who is linked" in write(command, {**PERSON, "summary": approver.username})
    browser = link(write, approver)
    link(write, make_user("responder"), OTHER)
    assert "catalog-approver" in write(command, OTHER)
    assert "who is linked" in write(command, {**PERSON, "type": "service_reference"})
    assert "who is linked" in write(command, None)
    assert "not this plan's digest" in write(command[:-8])
    assert "nothing after them" in write(f"{command} if the backfill is done")
    assert "There is no plan" in write("approve plan 999999 abc")
    assert [write(f"Do not {command}"), write(command, trimmed=True), write(world.pagerduty.pages[0].notes[1])] == [
        ""
    ] * 3
    changes = (Change("add_tag", world.orders, {}),)
    proposal = Proposal(
        kind=Kind.CONTAIN, domains=frozenset(), subject="other", fingerprint="", title="Tag", effects=changes
    )
    contain = propose(Actor.system(), proposal, ApprovalsPolicy())
    assert "Only a publish plan" in write(f"approve plan {contain.pk} {contain.digest}")
    world.configure(approve_by_note=False)
    assert "turned off" in write(command)
    world.configure(approve_by_note=True)
    browser.open(PAGE)
    browser.press("Unlink")
    assert "who is linked" in write(command)
    assert Decision.objects.count() == 0
    assert world.desk.tags(world.orders) == []
    assert len(world.audited("plan.approve.refused")) == 10

    link(write, approver)
    assert "rejected plan" in write(f"{command.replace('approve', 'reject')} Wrong table.")
    assert Decision.objects.get().reason == "Wrong table."


def test_a_code_links_nobody_until_its_owner_confirms_and_works_once(world, write, make_user):
    browser = Browser(make_user("catalog-approver"))
    code = code_for(browser)
    write(code, OTHER)
    assert ("used or has expired" in write(code), linked_user(OTHER["id"])) == (True, None)
    assert OTHER["id"] in browser.open(PAGE).text
    browser.press("That was not me")
    code = code_for(browser)
    world.later(minutes=16)
    assert "used or has expired" in write(code)

    link(write, first := make_user("viewer"))
    link(write, make_user("catalog-approver"))
    assert linked_user(PERSON["id"]) == first
    assert world.actions("pagerduty.link") == ["pagerduty.link", "pagerduty.link.refused"]
