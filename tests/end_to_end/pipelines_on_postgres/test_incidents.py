"""Ordinary incidents on Postgres, real dbt and DataHub's own ingestion, from an alert or complaint to a write-back.

It is Headwater's first day: the catalog has no profiles, and the policy names only the warehouse and the repository.
"""

import pytest

from tests.end_to_end.pipelines_on_postgres import faults
from tests.end_to_end.pipelines_on_postgres.pipeline import AUTHOR, midnight

pytestmark = pytest.mark.slow

REVENUE = "analytics.daily_revenue"
ROOT_CAUSE = "urn:li:tag:headwater-root-cause"
INCIDENTS_ON = "query($urn: String!) { dataset(urn: $urn) { incidents { incidents { status { state } } } } }"
# From the shop's own rows, and not from the models.
TRUE_REVENUE = """
    select sum(quantity * unit_price) from shop.orders join shop.order_items on order_id = orders.id
    where status <> 'cancelled' and channel <> 'test' and ordered_at >= %s and ordered_at < %s
"""


def last_week():
    return midnight(7), midnight(0)


def true_revenue(pipeline):
    return float(pipeline.sql(TRUE_REVENUE, last_week())[0][0])


def reported_revenue(pipeline):
    total = f"select sum(revenue) from {REVENUE} where order_date >= %s and order_date < %s"
    return float(pipeline.sql(total, last_week())[0][0])


def complain_of_revenue(desk, pipeline):
    """As a person would, with a round figure."""
    since, until = (midnight(days_ago).date().isoformat() for days_ago in (7, 1))
    expected = round(true_revenue(pipeline), -3)
    return desk.diagnosed(pipeline.urn(REVENUE), column="revenue", since=since, until=until, expected=expected)


def only_cause(incident):
    diagnosis = incident["diagnosis"]
    assert (diagnosis["verdict"], len(diagnosis["causes"])) == ("cause_found", 1), diagnosis["summary"]
    return diagnosis["causes"][0]


def approve(desk, incident, kind):
    (plan,) = (plan for plan in incident["plans"] if (plan["kind"], plan["state"]) == (kind, "pending"))
    assert desk.decide(plan)["state"] == "applied"


def assert_written_back_once_approved(desk, incident):
    asset = only_cause(incident)["asset"]
    assert ROOT_CAUSE not in desk.tags(asset)

    approve(desk, incident, "publish")

    assert ROOT_CAUSE in desk.tags(asset)
    raised = desk.reader.query(INCIDENTS_ON, urn=asset)["dataset"]["incidents"]["incidents"]
    assert [one["status"]["state"] for one in raised] == ["ACTIVE"]


def assert_the_fix_restores_revenue(desk, pipeline, incident):
    """Merges the approved branch, and lets dbt be the judge."""
    assert incident["fix"]["outcome"] == "cures", incident["fix"]["summary"]
    approve(desk, incident, "pull_request")
    pipeline.merge(incident["fix"]["branch"])
    assert pipeline.build() == []
    assert reported_revenue(pipeline) == pytest.approx(true_revenue(pipeline))


def test_a_join_that_doubles_rows_is_found_two_models_above_the_failing_test(desk, pipeline, send_dbt):
    commit = faults.doubling_join(pipeline)
    assert pipeline.build() == ["unique_fct_orders_order_id"]
    pipeline.ingest()

    (incident,) = send_dbt()

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"]) == (pipeline.urn("analytics_intermediate.int_orders_joined"), "sql_change")
    assert cause["confidence"] == "certain"
    assert commit.startswith(cause["finding"]["commit"])
    assert AUTHOR in cause["change"]["author"]
    assert_written_back_once_approved(desk, incident)
    assert_the_fix_restores_revenue(desk, pipeline, incident)


def test_a_commit_that_narrows_a_filter_is_found_though_no_day_stands_out(desk, pipeline):
    commit = faults.narrowed_filter(pipeline)
    assert pipeline.build() == []
    pipeline.ingest()

    incident = complain_of_revenue(desk, pipeline)

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"]) == (pipeline.urn("analytics_staging.stg_orders"), "sql_change")
    assert cause["confidence"] == "certain"
    assert commit.startswith(cause["finding"]["commit"])
    assert cause["effect"]["without"] == pytest.approx(true_revenue(pipeline))
    assert_written_back_once_approved(desk, incident)
    assert_the_fix_restores_revenue(desk, pipeline, incident)


def test_a_new_status_is_found_in_the_source_and_added_to_the_list_that_drops_it(desk, pipeline):
    faults.new_status(pipeline)
    assert pipeline.build() == []
    pipeline.ingest()

    incident = complain_of_revenue(desk, pipeline)

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"], cause["column"]) == (pipeline.urn("raw.orders"), "new_value", "status")
    assert (cause["confidence"], cause["finding"]["segment"]) == ("certain", {"status": "in_transit"})
    assert_written_back_once_approved(desk, incident)
    assert_the_fix_restores_revenue(desk, pipeline, incident)


def test_cents_for_dollars_are_found_above_an_incremental_model(desk, pipeline, send_dbt):
    faults.cents_for_dollars(pipeline)
    assert pipeline.build() == ["at_most_daily_payments_250000__collected"]
    pipeline.ingest()

    (incident,) = send_dbt()

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"], cause["column"]) == (pipeline.urn("raw.payments"), "distribution", "amount")
    assert cause["finding"]["days"][0] == midnight(faults.FAULTY_DAYS).date().isoformat()
    assert_written_back_once_approved(desk, incident)


def test_a_stopped_source_is_found_from_a_complaint_and_its_alert_joins_that_incident(desk, pipeline, send_dbt):
    faults.stopped_source(pipeline)
    assert pipeline.build() == []
    pipeline.ingest()

    incident = desk.diagnosed(pipeline.urn("analytics.daily_payments"), column="collected", direction="low")

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"]) == (pipeline.urn("raw.payments"), "freshness")
    assert_written_back_once_approved(desk, incident)

    pipeline.dbt("source", "freshness")
    pipeline.build()
    assert [one["id"] for one in send_dbt()] == [incident["id"]]


def test_a_renamed_column_is_blamed_on_the_source_and_followed(desk, pipeline, send_dbt):
    pipeline.ingest()
    faults.renamed_column(pipeline)
    assert pipeline.build() == ["stg_orders"]
    pipeline.ingest()

    (incident,) = send_dbt()

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"]) == (pipeline.urn("raw.orders"), "schema_change")
    assert cause["column"] == "ship_country"
    assert AUTHOR not in str(cause["change"])
    assert_written_back_once_approved(desk, incident)
    assert_the_fix_restores_revenue(desk, pipeline, incident)


def test_a_missing_country_is_named_and_its_revenue_is_estimated(desk, pipeline):
    faults.missing_country(pipeline)
    assert pipeline.build() == []
    pipeline.ingest()

    incident = complain_of_revenue(desk, pipeline)

    cause = only_cause(incident)
    assert (cause["asset"], cause["kind"]) == (pipeline.urn("raw.orders"), "missing_rows")
    assert cause["finding"]["segment"] == {"ship_country": "de"}
    lost = true_revenue(pipeline) - reported_revenue(pipeline)
    assert cause["effect"]["without"] - cause["effect"]["observed"] == pytest.approx(lost, rel=0.35)
    assert_written_back_once_approved(desk, incident)


def test_a_sound_pipeline_with_a_harmless_commit_is_healthy(desk, pipeline, send_dbt):
    faults.harmless_edit(pipeline)
    assert pipeline.build() == []
    pipeline.ingest()

    assert send_dbt() == []
    for mart in (REVENUE, "analytics.daily_payments", "analytics.category_sales"):
        incident = desk.diagnosed(pipeline.urn(mart))
        assert (incident["state"], incident["plans"]) == ("healthy", []), incident["diagnosis"]["summary"]
