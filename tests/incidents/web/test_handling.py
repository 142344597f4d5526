from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import audit
from incidents.models import Comment, Incident
from tests.incidents.web.builders import SYSTEM, new_alerts, new_incident
from tests.incidents.web.test_incident import events
from tests.incidents.web.test_incident_list import titles


@pytest.fixture
def responder(browser):
    """On the page of a new incident."""
    responder = browser("responder")
    responder.open(f"/incidents/{new_incident(title='Late').pk}/")
    return responder


def test_severity_assignee_and_alerts_show_on_the_incident_and_in_the_list(responder, make_user):
    me = responder.user.username
    other = make_user("viewer").username
    roleless = make_user().username
    new_alerts(Incident.objects.get(), 3)
    new_incident(title="Nobody's")
    page = responder.press("Set the severity", severity="critical", reason="The board reads it.")
    assert f"set by {me} Critical" in page.one(id="handling").text
    assert {option["value"] for option in page.one("select", name="assignee").all("option")} == {"", me, other}
    assert responder.press("Assign", assignee=roleless).status == 400
    for name in (other, ""):
        responder.press("Assign", assignee=name)
    page = responder.press("Assign to me")
    assert not page.buttons("Assign to me")
    assert events(page)[-4:] == ["Severity set to critical", f"Assigned to {other}", "Unassigned", f"Assigned to {me}"]

    page = responder.follow(responder.open("/incidents/").one(id="assigned").one("a"))
    assert titles(page) == ["Late"] == titles(responder.open("/", q=me))
    assert {"Critical", "3", me} <= {cell.text for cell in page.all("td")}
    assert len(titles(responder.follow(page.one(id="assigned").one("a")))) == 2


def test_a_snooze_shows_until_it_is_woken_or_over(responder):
    url = responder.page.url
    before = timezone.now()
    page = responder.press("Snooze", hours="4")
    until = Incident.objects.get().snoozed_until
    assert before <= until - timedelta(hours=4) <= timezone.now()
    assert events(page)[-1] == f"Snoozed until {until:%Y-%m-%d %H:%M} UTC"
    assert "Snoozed" in responder.open("/incidents/").text
    responder.open(url)
    assert events(responder.press("Wake"))[-1] == "Snooze ended"
    exact = before.replace(second=0, microsecond=0) + timedelta(days=2)
    responder.press("Snooze", until=f"{exact:%Y-%m-%dT%H:%M}")
    assert Incident.objects.get().snoozed_until == exact
    Incident.objects.update(snoozed_until=before)
    assert responder.open(url).buttons("Snooze")
    assert "Snoozed" not in responder.open("/incidents/").text


def test_bad_input_is_explained_changes_nothing_and_keeps_what_was_written(responder):
    before = Incident.objects.values().get()
    for button, typed, said in [
        ("Snooze", {"until": "2001-01-01T00:00", "reason": "Kept"}, "in the future"),
        ("Snooze", {"until": "soon", "reason": "Kept"}, "ISO 8601"),
        ("Snooze", {"hours": "9" * 30, "reason": "Kept"}, "Choose a length"),
        ("Snooze", {"hours": "", "reason": "Kept"}, "how long"),
        ("Set the severity", {"severity": "dire", "reason": "Kept"}, "one of critical"),
        ("Assign", {"assignee": "a\0b"}, "Null"),
        ("Comment", {"text": "Kept" * 2501}, "10,000"),
        ("Comment", {"text": " "}, "1 to"),
    ]:
        page = responder.press(button, **typed)
        notice = page.one(role="alert").text
        assert page.status == 400, typed
        assert said in notice, typed
        assert ("Kept" in notice) == ("Kept" in str(typed)), typed
    assert Incident.objects.values().get() == before
    assert not Comment.objects.exists()


def test_a_double_click_comments_once_and_a_viewer_only_reads(responder, browser):
    [button] = responder.page.buttons("Comment")
    url = responder.page.url
    for text in ("Looking.", "Looking.", "Found it."):
        responder.press(button, text=text)
    page = browser("viewer").open(url)
    assert [comment.one(css="detail").text for comment in page.all(css="comment")] == ["Found it.", "Looking."]
    assert not page.one("main").all("form")
    assert page.all(href=f"{url}postmortem/")


@pytest.mark.parametrize("ticked", [{}, {"false_alarm": "on"}])
def test_resolving_can_say_that_nothing_was_wrong(responder, ticked):
    page = responder.press("Resolve the incident", **ticked)
    assert Incident.objects.get().false_alarm == bool(ticked)
    assert ("false alarm" in page.one(css="lead").text) == ("false alarm" in events(page)[-1]) == bool(ticked)
    assert page.buttons("Comment")
    assert not page.one(id="handling").all("form")


def test_the_timeline_shows_every_message_that_failed_or_is_in_doubt_and_only_the_last_edit(responder):
    key = Incident.objects.get().key
    troubles = ("slack.fail", "pagerduty.delay", "pagerduty.fail", "email.delay", "email.fail")
    for action in troubles:
        audit.record(SYSTEM, action, key, after={"reason": f"{action} <!channel>"})
        audit.record(SYSTEM, "slack.update", key, after={"summary": f"After {action}"})
    shown = responder.open(responder.page.url).one(id="events").all("li")[:-1][::-1]
    assert [event.one(css="detail").text for event in shown] == [
        *(f"{trouble} <!channel>" for trouble in troubles),
        "After email.fail",
    ]
    assert [event["class"] for event in shown] == ["bad", "warn", "bad", "warn", "bad", "neutral"]
