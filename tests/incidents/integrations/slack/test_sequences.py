"""What a thread says as an incident goes on."""

from approvals import audit
from incidents.models import Incident
from tests.incidents.integrations.slack.people import buttons, shown
from tests.incidents.web.builders import SYSTEM, new_plan


def test_a_relapse_shows_in_the_channel_once_a_diagnosis_bears_it_out(slack, tell, make_incident):
    incident = make_incident()
    tell()
    audit.record(SYSTEM, "incident.relapse", incident.key)
    counts = []
    for state in ("diagnosing", "healthy", "diagnosing", "diagnosed"):
        Incident.objects.update(state=state)
        audit.record(SYSTEM, f"incident.{state}", incident.key)
        tell()
        counts.append(sum(posted["reply_broadcast"] for posted in slack.replies(slack.heads()[0])))
    assert counts == [0, 0, 0, 1]
    assert "firing again" in shown(slack.messages[-1])


def test_the_fallback_hears_when_a_channel_refuses_after_its_thread_began(slack, tell, route, make_incident):
    route(routes=[{"owners": ["finance"], "slack": "#ops"}])
    incident = make_incident(owners=["urn:li:corpGroup:finance"])
    tell()
    slack.joined.remove("C0OPS")
    new_plan(incident.key)
    tell()
    assert ["Approve" in buttons(posted) for head in slack.heads() for posted in slack.replies(head)] == [True]


def test_the_fallback_hears_an_escalation_that_the_backup_s_channel_refuses(slack, tell, route, make_incident):
    route(routes=[{"owners": ["finance"], "slack": "#ops"}], backup={"slack": "#leads"})
    slack.joined.remove("C0LEADS")
    plan = new_plan(make_incident(owners=["urn:li:corpGroup:finance"]).key)
    audit.record(SYSTEM, "plan.escalate", plan.key, topic=plan.topic)
    tell()
    assert shown(slack.messages[-1]).startswith("Escalated")
    assert slack.messages[-1]["channel"] == "C0DATA"
