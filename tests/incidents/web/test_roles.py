"""What the pages add to the roles. tests/security/test_routes.py walks every route."""

import pytest

from approvals.models import AuditEntry, Plan
from tests.incidents.web.browser import Browser
from tests.incidents.web.builders import new_plan


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_an_attempt_to_decide_with_no_login_is_audited(db, verb):
    plan = new_plan("belfry")
    response = Browser().client.post(f"/plans/{plan.pk}/{verb}/", {"digest": plan.digest, "reason": "x" * 5000})
    assert response.url == f"/login/?next=/plans/{plan.pk}/"
    entry = AuditEntry.objects.latest("id")
    assert (entry.actor, entry.channel, entry.action) == ("anonymous", "web", f"plan.{verb}.refused")
    assert Plan.objects.get().state == "pending"


def test_the_navigation_offers_only_what_a_role_can_open(browser):
    def offered(*roles):
        return [link.text for link in browser(*roles).open("/account/").one(id="sections").all("a")]

    assert offered() == []
    assert offered("viewer") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
    ]
    assert offered("auditor") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
        "Audit log",
    ]
    assert offered("admin") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
        "Audit log",
        "People",
    ]
