"""BI assets, whose URNs hold only an id, are shown by their titles."""

import io

import msgspec
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from rich.console import Console

from incidents.models import AssetTitle, Hold, Incident
from incidents.notifications.messages import findings
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.reports.diagnosis import print_diagnosis
from lineage.reports.impact import print_impact
from tests.evaluation.sandbox.builders import dataset, reads, record, stamp

# Keyed as DataHub's Tableau source keys them.
SOURCE = dataset("0a0a0a0a-1111-4222-8333-000000000001", "tableau")
CHART = "urn:li:chart:(tableau,0a0a0a0a-1111-4222-8333-000000000002)"
DASHBOARD = "urn:li:dashboard:(tableau,0a0a0a0a-1111-4222-8333-000000000003)"
GUID = "0a0a0a0a"
TITLES = {SOURCE: "Sales extract", CHART: "Sales vs. plan", DASHBOARD: "Board <pack>"}


def info(title, **fields):
    return {"title": title, "description": "", "lastModified": {"created": stamp(), "lastModified": stamp()}, **fields}


def printed(printer, result):
    output = io.StringIO()
    printer(Console(file=output, width=300), result)
    return output.getvalue()


@pytest.fixture
def incident(desk):
    """On the dashboard, which is downstream of a failed job."""
    sales = desk.load_demo()["failed-job"].asset
    table = desk.diagnosed(sales)["asset"]
    desk.catalog.sibling_hook = False
    desk.catalog.load_records(
        [
            record(SOURCE, "datasetProperties", {"name": TITLES[SOURCE]}),
            reads(SOURCE, table),
            record(CHART, "chartInfo", info(TITLES[CHART], inputs=[{"string": SOURCE}])),
            record(DASHBOARD, "dashboardInfo", info(TITLES[DASHBOARD], charts=[CHART])),
        ]
    )
    desk.act({"id": Incident.objects.get().pk}, "resolve")
    return Incident.objects.get(pk=desk.diagnosed(DASHBOARD)["id"])


@pytest.mark.slow
def test_the_terminal_messages_and_pages_show_titles(desk, incident, browser):
    diagnosis = msgspec.convert(desk.incident(incident.pk)["diagnosis"], Diagnosis)
    assert diagnosis.titles == TITLES
    assert incident.name == TITLES[DASHBOARD]
    terminal = printed(print_diagnosis, diagnosis) + printed(print_impact, incident.impact.value)
    assert "Sales extract → Sales vs. plan → Board <pack>" in terminal
    assert GUID not in terminal
    message = "\n".join(findings(incident))
    assert TITLES[DASHBOARD] in message
    assert GUID not in message

    reader = browser("viewer")
    for path in ("/incidents/", f"/incidents/{incident.pk}/"):
        assert TITLES[DASHBOARD] in reader.open(path).text
    with CaptureQueriesContext(connection) as queries:
        reader.open(f"/incidents/{incident.pk}/")
    assert sum(AssetTitle._meta.db_table in query["sql"] for query in queries) == 1
    assert not [name.text for name in reader.page.all("bdi") if GUID in name.text]

    desk.act({"id": incident.pk}, "recall")
    desk.work()
    assert Hold.objects.get(asset=DASHBOARD).action.startswith("Wait until Sales vs. plan is clean.")


def test_search_shows_the_title_of_an_asset_that_no_incident_has_reached(desk, browser):
    desk.catalog.load_records([record(DASHBOARD, "dashboardInfo", info(TITLES[DASHBOARD]))])
    page = browser("viewer").open(reverse("web:asset") + "?q=Board")
    assert [name.text for name in page.all("bdi", "asset")] == [TITLES[DASHBOARD]]


def test_a_title_is_one_printable_line_and_a_table_has_none(desk):
    table = dataset("shop.orders")
    desk.catalog.load_records(
        [record(CHART, "chartInfo", info("Sales\n\x1b by\x00day")), record(table, "datasetProperties", {"name": "O"})]
    )
    entities = read_entities(desk.reader, [CHART, table])
    assert (entities[CHART].title, entities[table].title) == ("Sales by day", "")
