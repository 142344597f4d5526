"""A complaint, from each way in to the snapshot that is diagnosed."""

import json
from datetime import date

import pytest
from click.testing import CliRunner

from approvals.models import AuditEntry
from headwater.agent.server import TOOLS
from headwater.cli import headwater
from incidents.models import Alert, Incident
from lineage.core.complaints import Complaint, InvalidComplaint, check_complaint
from lineage.core.snapshot import open_snapshot
from lineage.gateways.diagnosis.investigator import Investigator
from tests.incidents.alerts.conftest import describe

TODAY = date(2026, 11, 19)
FIRST = {"since": "2024-03-01", "until": "2024-03-07", "expected": 565_000.0, "direction": "low"}
SECOND = FIRST | {"expected": 700_000.0}


@pytest.fixture
def sales(desk):
    return describe(desk, lambda estate: estate.table("db.marts.sales"))


def diagnosed_with(incident_id):
    """The complaint in the snapshot of each of its diagnoses."""
    records = Incident.objects.get(pk=incident_id).diagnoses.all()
    return [open_snapshot(bytes(record.snapshot.compressed)).complaint for record in records]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"since": "", "until": " ", "expected": None}, None),
        ({"direction": " LOW"}, Complaint(direction="low")),
        ({"since": "2026-11-17T23:00:00-05:00"}, Complaint("2026-11-18")),
        ({"since": "2026-11-17", "expected": 0}, Complaint("2026-11-17", "2026-11-19", 0)),
        ({"since": "2026-11-19", "expected": 565.125}, Complaint("2026-11-19", "2026-11-19", 565.125)),
        ({"since": "2026-11-19", "expected": "-€1.005k"}, Complaint("2026-11-19", "2026-11-19", -1005)),
    ],
)
def test_what_was_sent_becomes_utc_days_and_a_total(given, complaint):
    assert check_complaint(column="revenue", today=TODAY, **given) == complaint


@pytest.mark.parametrize(
    ("given", "field", "why"),
    [
        ({"since": "2026-11-18", "until": "2026-11-17"}, "until", "is before the first day"),
        ({"until": "2026-11-20"}, "until", "in the future"),
        ({"since": "01/02/2026"}, "since", "is not a day"),
        ({"since": "0001-01-01T00:00+05:00"}, "since", "is not a day"),
        ({"since": "0026-11-17"}, "since", "before 1970"),
        ({"since": ["2026-11-17"]}, "since", "is not a day"),
        ({"expected": float("nan")}, "expected", "finite"),
        ({"expected": "1e999"}, "expected", "finite"),
        ({"expected": "NaN"}, "expected", "is not a number"),
        ({"expected": True}, "expected", "is not a number"),
        ({"expected": "56,50"}, "expected", "is not a number"),
        ({"expected": 5, "until": "2026-11-17"}, "since", "needs its period"),
        ({"expected": 5, "since": "2026-11-17", "column": ""}, "column", "needs the column"),
        ({"direction": "down"}, "direction", "low or high"),
    ],
)
def test_a_mistake_is_named(given, field, why):
    with pytest.raises(InvalidComplaint, match=why) as refusal:
        check_complaint(**{"column": "revenue", "today": TODAY, **given})
    assert refusal.value.field == field


def test_rest_refuses_a_bad_complaint_and_stores_nothing(desk, sales):
    for path in ("incidents/", "alerts/"):
        for mistake, why in (('"expected": NaN', "finite"), ('"since": "9999-01-01"', "in the future")):
            response = desk.responder.send(path, f'{{"asset": "{sales}", "column": "revenue", {mistake}}}')
            assert response.status_code == 400
            assert why in response.json()["error"]["message"]
    assert not Incident.objects.exists()
    assert not Alert.objects.exists()


def test_an_incidents_complaint_is_shown_audited_and_used_by_every_diagnosis(desk, sales):
    incident = desk.diagnosed(sales, column="revenue", **FIRST | {"expected": "565k"})
    desk.act(incident, "diagnose")
    assert incident["complaint"] == AuditEntry.objects.get(action="incident.open").after["complaint"] == FIRST
    assert diagnosed_with(incident["id"]) == [Complaint(**FIRST)] * 2


def test_an_alerts_complaint_is_its_incidents_until_the_alert_is_resolved(desk, sales, send):
    alert = send(sales, column="revenue", id="a", **FIRST)()
    assert alert["complaint"] == AuditEntry.objects.get(action="alert.receive").after["complaint"] == FIRST
    assert desk.incident(alert["incident"])["complaint"] == FIRST
    send(sales, column="revenue", id="a", status="resolved")
    assert diagnosed_with(alert["incident"]) == [Complaint(**FIRST), None]


def test_a_new_complaint_is_no_repeat_though_the_same_one_is(desk, demo_catalog, send):
    asset = demo_catalog["failed-job"].asset
    incident = send(asset)()["incident"]
    days = [{"since": "2024-03-01"}, {"since": "2024-03-01"}, {}, {"since": "2024-04-01"}]
    assert [send(asset, **complaint)()["incident"] for complaint in days] == [incident] * 4
    assert diagnosed_with(incident) == [None, Complaint("2024-03-01"), Complaint("2024-04-01")]


def test_a_later_complaint_replaces_the_one_it_was_opened_with_only_for_the_same_column(desk, sales, send):
    incident = desk.diagnosed(sales, column="revenue", **FIRST)
    send(sales, column="orders", direction="high")
    assert desk.incident(incident)["complaint"] == FIRST
    assert send(sales, column="Revenue", **SECOND)()["incident"] == incident["id"]
    assert diagnosed_with(incident["id"])[-1] == Complaint(**SECOND)


def test_a_complaint_that_comes_during_a_diagnosis_gets_one_of_its_own(desk, sales, monkeypatch):
    conclude = Investigator.conclude

    def interrupted(*arguments, **options):
        if not Alert.objects.exists():
            about = {"asset": sales, "urn": sales, "column": "revenue"}
            Alert.objects.create(incident=Incident.objects.get(), complaint_json=SECOND, **about)
        return conclude(*arguments, **options)

    monkeypatch.setattr(Investigator, "conclude", interrupted)
    incident = desk.diagnosed(sales, column="revenue", **FIRST)
    assert diagnosed_with(incident["id"]) == [Complaint(**FIRST), Complaint(**SECOND)]


def test_the_command_and_the_agents_tool_pass_it_on(desk, sales, monkeypatch):
    conclude = Investigator.conclude
    seen = []

    def watched(investigator, snapshot, *arguments, **options):
        seen.append(snapshot.complaint)
        return conclude(investigator, snapshot, *arguments, **options)

    monkeypatch.setattr(Investigator, "conclude", watched)
    arguments = ["diagnose", sales, "--column=revenue", *(f"--{name}={value}" for name, value in FIRST.items())]
    assert "Its total should be 565,000." in CliRunner().invoke(headwater, arguments).stderr
    TOOLS["diagnose"].call({"asset": sales, "column": "revenue", **FIRST})
    assert seen == [Complaint(**FIRST)] * 2

    early = CliRunner().invoke(headwater, [*arguments, "--at=2024-03-05", "--json"], standalone_mode=False)
    assert early.return_value == 2
    assert "in the future" in json.loads(early.stdout)["error"]["message"]


def test_the_schema_tells_a_causes_effect_from_a_plans(desk):
    schemas = desk.responder.get("schema/", format="json").json()["components"]["schemas"]
    assert {"$ref": "#/components/schemas/CauseEffect"} in schemas["Cause"]["properties"]["effect"]["anyOf"]
    assert "without" in schemas["CauseEffect"]["properties"]
    assert "target" in schemas["Effect"]["properties"]
    assert set(FIRST) <= set(schemas["NewAlert"]["properties"])
    assert "sql_change" in schemas["Kind"]["enum"]
