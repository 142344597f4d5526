"""The answer at the top of an incident's page, and the complaint in the form that opens one."""

import pytest
from msgspec.structs import replace

from incidents.diagnosis.views.comparison_chart import comparison_chart
from incidents.models import Incident
from lineage.core.complaints import Complaint
from lineage.investigation.result import Point
from lineage.reports.explanation import explain
from tests.fixtures.investigated import HOSTILE, PROOF_SQL, ROWS_SQL, incident_with, investigated, without_cause

pytestmark = pytest.mark.django_db


def test_the_page_leads_with_the_answer_its_chart_and_its_queries(browser):
    complaint = Complaint(since="2026-11-17", until="2026-11-18", expected=31_450)
    incident = incident_with(investigated(), complaint=complaint)
    page = browser("viewer").open(f"/incidents/{incident.pk}/")

    assert page.one(css="lead").text.startswith("Revenue for 17 to 18 November is 31% (9,420) too low.")
    answer = page.one(id="explanation")
    facts = {name.text: value.text for name, value in zip(answer.all("dt"), answer.all("dd"), strict=True)}
    assert facts["Complaint"].endswith("Its total should be 31,450.")
    assert (facts["Segment"], facts["Unexplained"]) == ('status is "in_transit"', "10% of the gap")
    assert [block.children for block in answer.all("code")] == [[ROWS_SQL], [PROOF_SQL]]
    assert not any(folded.has("open") for folded in answer.all("details"))

    chart = answer.one(role="img")
    assert "widest on 2026-11-17: 10,480 in place of 15,200" in chart["aria-label"]
    assert [strip.text[:10] for strip in chart.all("rect", "overdue")] == ["2026-11-17", "2026-11-18"]
    assert len(answer.one("tbody").all("tr")) == 18
    assert "ran 24 queries in 3.1 s" in page.one(id="considered").text


@pytest.mark.parametrize("values", [[(5, 10)], [(0, 0), (0, 0)], [(-5, -3), (4, 2)], [(1e15, 1e-3), (2, 2)]])
def test_any_series_stays_inside_the_chart_with_larger_values_higher(values):
    points = tuple(Point(f"2026-11-{day:02}", *pair) for day, pair in enumerate(values, 1))
    chart = comparison_chart(replace(explain(investigated()).causes[0].comparison, points=points))
    for day, (observed, without) in zip(chart.days, values, strict=True):
        assert all(0 <= position <= 100 for position in (day.x, day.observed_y, day.without_y))
        assert (day.observed_y < day.without_y) == (observed > without)


def test_a_value_stays_text(browser):
    incident = incident_with(investigated(HOSTILE, rows_sql=HOSTILE))
    reader = browser("viewer")
    for path in ("", f"diagnoses/{incident.diagnosis_id}/"):
        page = reader.open(f"/incidents/{incident.pk}/{path}")
        assert "<script>x</script>" in page.one(css="explanation").text
        assert not page.one("main").all("script")


def test_healthy_shows_its_notes_and_inconclusive_its_symptom_too(browser):
    reader = browser("viewer")
    healthy = reader.open(f"/incidents/{incident_with(without_cause('healthy')).pk}/").one(id="explanation").text
    assert "still filling in" in healthy
    assert "Symptom" not in healthy
    page = reader.open(f"/incidents/{incident_with(without_cause('inconclusive')).pk}/")
    assert all(part in page.one(id="explanation").text for part in ("31,450 was expected", "still filling in"))
    assert "Upload an earlier manifest" in page.one(id="verdict").text


def test_the_form_takes_a_complaint_and_puts_each_mistake_at_its_field(desk, browser):
    asset = desk.load_demo()["failed-job"].asset
    responder = browser("responder")
    typed = {"asset": asset, "column": "revenue", "since": "2024-03-01", "until": "2024-03-07", "expected": "$565k"}
    for field, mistake in (("until", "2024-02-01"), ("expected", "565.000"), ("column", ""), ("since", "")):
        responder.open("/incidents/new/")
        page = responder.press("Open and diagnose", **typed | {field: mistake})
        assert page.status == 400
        assert page.one(css="problem")["id"] == f"id_{field}_error"
    assert not Incident.objects.exists()

    page = responder.press("Open and diagnose", **typed, direction="low")
    assert Incident.objects.get().complaint == Complaint("2024-03-01", "2024-03-07", 565_000, "low")
    sentence = "The column revenue is too low from 2024-03-01 to 2024-03-07 (UTC, both days included)."
    assert sentence in page.one(id="record").text
    assert sentence in page.one(id="events").text
