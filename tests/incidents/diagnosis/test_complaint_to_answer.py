"""From a complaint over REST to the stored answer, on a real warehouse with no profiles and no declared checks."""

from datetime import timedelta

import duckdb
import pytest
from django.utils import timezone

from evaluation.estate.records import Estate
from incidents.diagnosis.services.replay import replay
from incidents.models import Incident
from lineage.core.snapshot import open_snapshot
from lineage.reports.illustration.drawing import illustrate
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.desk import now
from tests.incidents.conftest import content
from tests.incidents.web.browser import Browser

# 300 orders a day for six weeks, up to yesterday. On the last two days, a third of them have a new status.
ORDERS = """
CREATE TABLE raw.orders AS
SELECT
    ago * 1000 + number AS order_id,
    CAST($today AS TIMESTAMP) - to_days(ago) + to_minutes(number * 287 // 60) AS ordered_at,
    CASE
        WHEN number % 30 = 1 THEN 'cancelled'
        WHEN number % 3 = 0 AND ago <= 2 THEN 'in_transit'
        WHEN number % 3 = 0 THEN 'shipped'
        ELSE 'delivered'
    END AS status,
    CAST(20 + (number * 7 + ago * 13) % 41 AS DOUBLE) AS amount
FROM (SELECT CAST(range AS INTEGER) AS ago FROM range(1, 43)), (SELECT range AS number FROM range(300))
"""
DAILY_REVENUE = """
SELECT CAST(ordered_at AS DATE) AS day, SUM(amount) AS revenue
FROM shop.raw.orders
WHERE status IN ('shipped', 'delivered')
GROUP BY 1
"""


@pytest.fixture
def warehouse(desk, tmp_path):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE SCHEMA raw; CREATE SCHEMA marts")
        connection.execute(ORDERS, {"today": timezone.now().date()})
        connection.execute(f"CREATE TABLE marts.daily_revenue AS {DAILY_REVENUE}")
    (tmp_path / "headwater.yaml").write_text("warehouses: [{platform: duckdb, url: 'duckdb:///shop.duckdb'}]")

    estate = Estate(now())
    columns = {"order_id": "BIGINT", "ordered_at": "TIMESTAMP", "status": "VARCHAR", "amount": "DOUBLE"}
    _, source = estate.dbt_source("shop.raw.orders", platform="duckdb", columns=columns)
    columns = {"day": "DATE", "revenue": "DOUBLE"}
    _, model = estate.dbt_model("shop.marts.daily_revenue", [source], platform="duckdb", columns=columns)
    logic = {"viewLogic": DAILY_REVENUE, "formattedViewLogic": DAILY_REVENUE}
    estate.add(model, "viewProperties", {"materialized": True, "viewLanguage": "SQL", **logic})
    desk.catalog.load_records(estate.records)
    return path


def rows(warehouse, sql):
    with duckdb.connect(warehouse, read_only=True) as connection:
        return connection.execute(sql).fetchall()


def test_a_complaint_is_answered_with_the_days_the_segment_and_queries_that_run(desk, warehouse):
    days = [str(timezone.now().date() - timedelta(days=ago)) for ago in (2, 1)]
    recent = f"FROM raw.orders WHERE ordered_at >= '{days[0]}'"
    [(right,)] = rows(warehouse, f"SELECT SUM(amount) {recent} AND status <> 'cancelled'")
    [(dropped,)] = rows(warehouse, f"SELECT SUM(amount) {recent} AND status = 'in_transit'")

    incident = desk.diagnosed("marts.daily_revenue", column="revenue", since=days[0], until=days[1], expected=right)

    diagnosis = incident["diagnosis"]
    [cause] = diagnosis["causes"]
    assert (diagnosis["symptom"]["expected"], diagnosis["symptom"]["observed"]) == (right, right - dropped)
    assert (cause["kind"], cause["finding"]["days"]) == ("new_value", days)
    assert (cause["effect"]["observed"], cause["effect"]["without"]) == (right - dropped, right)
    assert [replayed.differences for replayed in replay(incident["id"])] == [()]

    answer = Browser(desk.responder.user).open(f"/incidents/{incident['id']}/").one(id="explanation")
    assert 'status is "in_transit"' in answer.text
    assert "100% of the gap" in answer.text
    assert [strip.text[:10] for strip in answer.one(role="img").all("rect", "overdue")] == days
    bad_rows, proof = ("".join(block.one("code").children) for block in answer.all(css="code"))
    assert rows(warehouse, bad_rows)
    assert all("in_transit" in row for row in rows(warehouse, bad_rows))
    assert sum(row[1] for row in rows(warehouse, proof) if str(row[0])[:10] in days) == right
    assert f"**Without the fault:** {right:,.0f}" in content(incident["plans"][0], "save_document")["text"]


def test_a_total_that_is_as_expected_is_healthy_and_the_graph_says_what_was_examined(desk, warehouse):
    with duckdb.connect(warehouse) as connection:
        connection.execute("UPDATE raw.orders SET status = 'shipped' WHERE status = 'in_transit'")
        connection.execute(f"CREATE OR REPLACE TABLE marts.daily_revenue AS {DAILY_REVENUE}")
    [(day, total)] = rows(warehouse, "SELECT day, revenue FROM marts.daily_revenue ORDER BY day DESC LIMIT 1")

    incident = desk.diagnosed("marts.daily_revenue", column="revenue", since=str(day), until=str(day), expected=total)

    assert incident["state"] == "healthy", incident["diagnosis"]["summary"]
    record = Incident.objects.get().diagnosis
    picture = illustrate(open_snapshot(bytes(record.snapshot.compressed)), DiagnosisPolicy(), record.value, None)
    [source] = [node.reading for node in picture.nodes if node.urn != picture.root]
    assert (source.role, source.note) == ("ok", "rows examined")
