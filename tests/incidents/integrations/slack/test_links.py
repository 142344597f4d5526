"""Linking a Slack account."""

import pytest
from django.utils import timezone

from approvals.models import AuditEntry, Decision
from incidents.models.slack import SlackLink, SlackOffer, SlackRequest
from tests.incidents.integrations.slack.people import link_in
from tests.incidents.web.browser import Browser


def test_a_person_links_while_signed_in_then_approves_then_unlinks(slack, member, plan, make_user):
    person = member()
    browser = Browser(make_user("catalog-approver"))
    slack.people[person.id] = {"real_name": "<script>alert(1)</script>"}
    assert "not linked" in person.click(slack.messages[1], "Approve")
    address = link_in(slack.whispers[-1])
    kept = [list(model.objects.values()) for model in (SlackOffer, SlackRequest, AuditEntry)]
    assert address.split("/")[-2] not in str(kept)

    assert Browser().post(address).url.startswith("/login/")
    assert browser.client.post(address).status_code == 403
    assert "<script>alert(1)</script> (@u1), member id U1" in browser.open(address).text
    assert not SlackLink.objects.exists()
    assert "member U1 of T0HOME" in browser.press("Link the account").text.replace("Member", "member")
    assert not Decision.objects.exists()

    assert Browser(make_user("admin")).post("/account/slack/unlink/", team="T0HOME", member="U1").status_code == 404
    assert "You approved" in person.click(slack.messages[1], "Approve")
    assert "No Slack account is linked" in browser.press("Unlink").text
    assert "not linked" in person.type("status")
    audited = AuditEntry.objects.filter(topic=browser.user.key, action__startswith="slack.").order_by("id")
    assert [entry.action for entry in audited] == ["slack.link", "slack.unlink"]


def test_a_link_works_once_and_not_when_replaced_or_expired(slack, member, make_user):
    person = member()
    owner = Browser(make_user("viewer"))
    other = Browser(make_user("responder"))

    def offered():
        person.type("link")
        return link_in(slack.whispers[-1])

    replaced = offered()
    expired = offered()
    assert owner.post(replaced).status_code == 404
    SlackOffer.objects.update(expires_at=timezone.now())
    assert owner.post(expired).status_code == 404
    assert not SlackLink.objects.exists()
    assert owner.post(address := offered()).status_code == 302
    assert other.post(address).status_code == 404
    assert f"linked to {owner.user}" in person.type("link")
    assert "no longer linked" in person.type("unlink")
    assert not SlackLink.objects.exists()


@pytest.mark.parametrize("account", [{"is_stranger": True}, {"team_id": "T0GUEST"}, {"is_bot": True}])
def test_no_link_is_offered_to_whom_slack_says_is_not_ours(slack, member, plan, account):
    person = member()
    slack.people[person.id] = account
    click = person.clicking(slack.messages[1], "Approve")
    del click["user"]["team_id"]
    assert "outside" in person.send(click)
    assert not SlackOffer.objects.exists()
    assert not Decision.objects.exists()
