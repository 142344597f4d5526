"""What the server keeps for investigations: uploaded SQL, the rules of failed tests, and the budget."""

import pytest

from evaluation.estate.records import dataset_urn
from incidents.alerts.services.evidence import as_reports
from incidents.diagnosis.services import sql_records
from incidents.diagnosis.services.memory import StoredMemory
from incidents.models import SqlRecord, SqlText
from lineage.core.observations import Rule
from lineage.core.snapshot import Asset
from lineage.core.times import DAY, moment
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.definitions.reading import read_definitions
from lineage.gateways.diagnosis.memory import Memory
from tests.fixtures.desk import now
from tests.incidents.integrations.conftest import firing
from tests.incidents.integrations.dbt.artifacts import BILLING, ORDERS, START, generic, manifest, model, result, run


def test_uploads_give_the_sql_and_its_edits_and_a_developers_build_does_not(desk, upload, tmp_path):
    builds = [(5, "main", 1), (4, "main", 1), (3, "dev", 7), (2, "main", 2), (1, "main", 1)]
    for days_ago, schema, number in builds:
        node = model("orders", schema=schema) | dict.fromkeys(("raw_code", "compiled_code"), f"select {number}")
        built = run(result(ORDERS, "success", START - days_ago * DAY), invocation=f"run-{days_ago}")
        upload(manifest=manifest({ORDERS: node}), run_results=built)
    assert SqlRecord.objects.count() == 4
    assert SqlText.objects.count() == 3

    asset = Asset(dataset_urn("SHOP.MAIN.ORDERS"), dbt_id=ORDERS)
    with Catalog(CatalogSettings(desk.catalog.url)) as catalog:
        settings = {"repositories": (), "base": tmp_path, "ingestion_accounts": ()}
        (found,) = read_definitions(catalog, [asset], since=0, at=now(), memory=StoredMemory(None), **settings)
    assert (found.sql, found.origin, found.known_since) == ("select 1", "manifest", START - 5 * DAY)
    assert [(edit.earlier_sql, edit.after, edit.at) for edit in found.edits] == [
        ("select 2", START - 2 * DAY, START - DAY),
        ("select 1", START - 4 * DAY, START - 2 * DAY),
    ]

    sql_records.forget(before=moment(START - DAY))
    assert list(SqlText.objects.values_list("text", flat=True)) == ["select 1"]


def test_a_failed_tests_report_has_its_rule(upload):
    link = generic("relationships", "order_id", ORDERS, BILLING, attached=BILLING)
    link["test_metadata"]["kwargs"] |= {"to": "ref('orders')", "field": "id"}
    tests = {
        "test.shop.link": link,
        "test.shop.unique": generic("unique", "order_id", BILLING, attached=BILLING),
        "test.shop.some": generic("not_null", "total", BILLING, attached=BILLING) | {"config": {"where": "id > 0"}},
    }
    upload(manifest=manifest(tests), run_results=run(*(result(name, "fail") for name in tests)))
    billing, orders = (dataset_urn(f"eu.shop.main.{name}") for name in ("billing", "orders"))
    assert {report.rule for report in as_reports((alert, billing) for alert in firing())} == {
        Rule("relationships", ("order_id",), child=billing, parent=orders, parent_column="id"),
        Rule("unique", ("order_id",)),
        None,
    }


@pytest.mark.django_db
def test_watches_get_half_of_the_budget_and_unused_queries_go_back():
    watch = StoredMemory(None, watching=True)
    incident = StoredMemory(None)
    assert [watch.spend("db", 40, daily=100) for _ in range(3)] == [40, 10, 0]
    watch.refund("db", 5)
    assert incident.spend("db", 60, daily=100) == 55
    assert watch.spend("db", 5, daily=100) == 0
    incident.refund("db", 1000)
    assert watch.spend("db", 9, daily=100) == 5
    assert incident.spend("db", 60, daily=100) == 50

    alone = Memory()
    alone.refund("db", alone.spend("db", 60, daily=100) - 10)
    assert alone.spend("db", 100, daily=100) == 90
