from datetime import timedelta

import pytest
from django.utils import timezone

from tests.incidents.alerts.conftest import SALES
from tests.incidents.conftest import error_of


@pytest.fixture
def incident(desk, demo_catalog):
    return desk.diagnosed(SALES)


def test_severity_follows_the_blast_radius_until_a_person_sets_it(desk, incident, demo_catalog):
    assert incident["severity"] == "high"
    assert desk.diagnosed(demo_catalog["trap"].asset)["severity"] == "low"
    desk.act(incident, "severity", severity="low")
    assert desk.act(incident, "diagnose")["severity"] == "low"


def test_an_incident_is_assigned_only_to_someone_who_can_see_it(desk, incident, make_user):
    name = desk.approver.user.username
    path = f"incidents/{incident['id']}/assign/"
    assert (desk.act(incident, "assign", assignee=name)["assignee"], desk.act(incident, "assign")["assignee"]) == (
        name,
        None,
    )
    for nobody in ("ghost", make_user().username):
        assert error_of(desk.responder.post(path, assignee=nobody)) == (400, "invalid")


def test_a_snooze_ends_in_the_future(desk, incident):
    later, earlier = ((timezone.now() + timedelta(hours=hours)).isoformat() for hours in (1, -1))
    assert desk.act(incident, "snooze", until=later)["snoozed_until"]
    assert error_of(desk.responder.post(f"incidents/{incident['id']}/snooze/", until=earlier)) == (400, "invalid")
    assert desk.act(incident, "snooze")["snoozed_until"] is None


def test_comments_are_kept_as_written_and_a_viewer_only_reads_them(desk, incident):
    path = f"incidents/{incident['id']}/comments/"
    viewer = desk.api("viewer")
    assert desk.responder.post(path, text="<b>Rotating</b> it.").status_code == 201
    assert error_of(viewer.post(path, text="Me too")) == (403, "forbidden")
    assert [comment["text"] for comment in viewer.get(path).json()["results"]] == ["<b>Rotating</b> it."]
    assert desk.act(incident, "resolve", false_alarm=True)["false_alarm"]
