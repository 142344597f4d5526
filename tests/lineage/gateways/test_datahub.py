"""From DataHub's records to a verdict."""

import json
import shlex

import pytest

from evaluation.demo.company import build_company
from evaluation.estate.records import dataset_urn
from lineage.core.errors import CatalogError, CatalogForbidden, CatalogUnavailable
from lineage.core.kinds import Kind
from lineage.core.limits import Limits
from lineage.core.times import DAY, HOUR, iso, parse_time
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph import neighbours
from lineage.gateways.datahub.settings import CatalogSettings


def fail_check(site, urn):
    site.estate.assertion(urn, "check", {site.now - HOUR: "FAILURE"})


def jump_in_nulls(site, urn, path):
    for days in range(8):
        site.estate.profile(urn, site.now - days * DAY - HOUR, 1000, {path: {"nullCount": 5 if days else 400}})


def gaps(result, urn):
    return " ".join(gap.reason for gap in result.coverage.gaps if gap.asset == urn)


def test_both_versions_of_a_field_path_are_one_column(site):
    v2 = "[version=2.0].[type=Order].[type=string].Amount"
    source = site.estate.table(f"{site.db}.a", columns={v2: "TEXT", "other": "TEXT"})
    child = site.estate.table(f"{site.db}.b", [source], derived={"total": [(source, "amount")]})
    jump_in_nulls(site, source, v2)
    jump_in_nulls(site, child, "TOTAL")
    site.publish()
    (cause,) = site.diagnose(child, "[version=2.0].[type=string].total").causes
    assert (cause.asset, cause.column) == (source, "amount")


@pytest.mark.parametrize("hook", [True, False])
def test_a_dbt_node_and_its_table_are_one_cause_with_the_tables_owner(sandbox_site, catalog, hook):
    site = sandbox_site
    catalog.sibling_hook = hook
    table, node = site.estate.dbt_model("db.s.model")
    site.estate.own(table, "team")
    site.estate.run(node, site.now - HOUR, "FAILURE")
    _, reader = site.estate.dbt_model("db.s.reader", [node])
    site.publish()
    for asked in (table, node, reader):
        (cause,) = site.diagnose(asked).causes
        assert (cause.asset, cause.aliases, cause.owners) == (table, (node,), ("urn:li:corpGroup:team",))


def test_the_tests_of_a_dbt_source_count_for_its_table_without_declared_siblings(sandbox_site, catalog):
    site = sandbox_site
    catalog.sibling_hook = False
    raw = site.estate.table("db.s.raw")
    source = site.estate.table("db.s.raw", platform="dbt")
    site.estate.lineage(source, [raw], kind="COPY")
    fail_check(site, source)
    model, _ = site.estate.dbt_model("db.s.model", [raw])
    site.publish()
    assert [cause.asset for cause in site.diagnose(model).causes] == [raw]


def test_loops_end_and_are_reported_once(site):
    a, b, c = (dataset_urn(f"{site.db}.{name}") for name in "abc")
    site.estate.table(f"{site.db}.a", [b])
    site.estate.table(f"{site.db}.b", [a])
    site.estate.table(f"{site.db}.c", [c, b])
    site.publish()
    coverage = site.diagnose(c).coverage
    assert (coverage.assets, coverage.complete) == (3, True)
    assert [gap.asset for gap in coverage.gaps if "loops" in gap.reason] == [a, c]


def test_ghosts_are_gaps_and_never_blamed(site):
    deleted = site.estate.table(f"{site.db}.deleted")
    missing = dataset_urn(f"{site.db}.missing")
    site.estate.add(deleted, "status", {"removed": True})
    child = site.estate.table(f"{site.db}.child", [deleted, missing])
    for urn in (deleted, missing, child):
        fail_check(site, urn)
    site.publish()
    diagnosis = site.diagnose(child)
    assert [(cause.asset, cause.confidence) for cause in diagnosis.causes] == [(child, "probable")]
    assert "deleted" in gaps(diagnosis, deleted)
    assert "never ingested" in gaps(diagnosis, missing)


def test_the_graph_is_read_and_not_the_lineage_cache(sandbox_site, catalog):
    site = sandbox_site
    source = site.estate.table("db.source")
    site.publish()
    catalog.faults.freeze_lineage_cache(source)
    readers = {site.estate.table(f"db.reader{number}", [source]) for number in range(19)}
    site.estate.job("dag", "load", outputs=[source])
    site.publish()
    assert neighbours.read_neighbours(site.catalog, [source], "DOWNSTREAM")[0].linked == readers
    assert len(site.snapshot(source).assets) == 2


def test_more_neighbours_than_a_page_are_all_read(site):
    parents = [dataset_urn(f"{site.db}.p{number}") for number in range(neighbours.PAGE + 50)]
    board = site.estate.dashboard(site.db, parents)
    site.publish()
    snapshot = site.snapshot(board)
    assert (len(snapshot.assets), snapshot.complete) == (len(parents) + 1, True)


def test_the_query_behind_an_edge_is_not_an_asset(site):
    source = site.estate.table(f"{site.db}.a")
    child = site.estate.table(f"{site.db}.b")
    edge = {"dataset": source, "type": "TRANSFORMED", "query": f"urn:li:query:{site.db}"}
    site.estate.add(child, "upstreamLineage", {"upstreams": [edge]})
    site.publish()
    snapshot = site.snapshot(child)
    assert ([asset.urn for asset in snapshot.assets], snapshot.complete) == ([source, child], True)


def test_a_walk_past_the_limit_is_inconclusive_and_names_the_limit(site):
    urn = site.estate.table(f"{site.db}.t0")
    for number in range(1, 6):
        urn = site.estate.table(f"{site.db}.t{number}", [urn])
    site.estate.assertion(urn, "check", {site.now - HOUR: "SUCCESS"})
    site.publish()
    site.catalog.limits = Limits(assets_per_walk=3)
    diagnosis = site.diagnose(urn)
    assert (diagnosis.verdict, diagnosis.coverage.assets, diagnosis.coverage.complete) == ("inconclusive", 3, False)
    assert any("limits.assets_per_walk" in gap.reason for gap in diagnosis.coverage.gaps)


def test_more_runs_are_read_until_the_first_failure_is_in_view(site):
    table = site.estate.table(f"{site.db}.t")
    job = site.estate.job(site.db, "load", outputs=[table])
    for hours in range(1, 15):
        error = "Key (email)=(someone@example.com) already exists"
        site.estate.run(
            job,
            site.now - hours * HOUR,
            "FAILURE" if hours <= 12 else "SUCCESS",
            error=error,
            url="https://logs.example.com/1",
        )
    site.publish()
    (cause,) = site.diagnose(table).causes
    assert site.now - 12 * HOUR < parse_time(cause.onset) < site.now - 11 * HOUR
    assert cause.evidence[0].url == "https://logs.example.com/1"
    assert "already exists" in cause.evidence[0].summary
    assert "someone" not in site.snapshot(table).encode().decode()
    assert site.diagnose(table, at=site.now - 13 * HOUR).verdict == "healthy"


def test_a_partitions_profile_is_not_compared_with_the_whole_tables(site):
    table = site.estate.table(f"{site.db}.t")
    for days in range(1, 8):
        site.estate.profile(table, site.now - days * DAY, 1000, {"x": {"nullProportion": 0.0}})
    partition = {"type": "PARTITION", "partition": "day=1"}
    fields = [{"fieldPath": "x", "nullProportion": 0.9}]
    site.estate.add(
        table,
        "datasetProfile",
        {"timestampMillis": site.now - HOUR, "partitionSpec": partition, "fieldProfiles": fields},
    )
    site.publish()
    assert site.diagnose(table).verdict == "healthy"


@pytest.mark.parametrize(
    ("test", "kind"),
    [
        ("not_null_orders_id", Kind.NULL_RATE),
        ("source_not_null_raw_orders_id", Kind.NULL_RATE),
        ("expect_column_values_to_not_be_null", Kind.NULL_RATE),
        ("dbt_utils_recency_orders_day", Kind.FRESHNESS),
        ("dbt_expectations_expect_table_row_count_to_be_between_orders", Kind.VOLUME),
        ("accepted_values_sales_volume_not_null", Kind.DISTRIBUTION),
    ],
)
def test_an_assertion_is_known_by_what_it_tests(sandbox_site, test, kind):
    table = sandbox_site.estate.table("db.t")
    sandbox_site.estate.assertion(table, test, {sandbox_site.now: "SUCCESS"}, column="id")
    sandbox_site.publish()
    assert sandbox_site.snapshot(table).histories[0].assertions[0].tests == kind


def test_withheld_signals_are_not_health(sandbox_site, catalog):
    estate, scenarios = build_company(sandbox_site.now, sandbox_site.now)
    catalog.load_records(estate.records)
    catalog.faults.withhold("profiles", "operations")
    assert sandbox_site.diagnose(scenarios["failed-job"].asset).verdict != "healthy"
    assert not catalog.writes


@pytest.mark.slow
def test_the_commands_in_the_evidence_show_the_observed_values(sandbox_site, catalog, datahub_cli):
    site = sandbox_site
    table = site.estate.table('db.it\'s "odd" $(name), `really`')
    jump_in_nulls(site, table, "x")
    fail_check(site, table)
    site.estate.run(table, site.now - HOUR, "FAILURE")
    site.estate.updates(table, [site.now // 1000 * 1000 - days * DAY for days in range(4, 14)])
    site.estate.profile(table, site.now - HOUR, 1000, {"x": {"nullProportion": 0.4}})
    site.publish()
    evidence = site.diagnose(table).causes[0].evidence
    assert {item.source for item in evidence} == {
        "datasetProfile",
        "assertionRunEvent",
        "dataProcessInstanceRunEvent",
        "operation",
    }
    for item in evidence:
        program, *arguments = shlex.split(item.reproduce)
        shown = datahub_cli(catalog.url, *arguments)
        assert (program, shown.returncode) == ("datahub", 0), shown.stderr
        observed = parse_time(item.observed) if item.source == "operation" else item.observed
        assert str(observed) in json.dumps(json.loads(shown.stdout))


def test_each_way_for_the_catalog_to_fail_has_its_own_error(sandbox_site, catalog):
    table = sandbox_site.estate.table("db.t")
    sandbox_site.publish()
    catalog.faults.refuse(503)
    assert sandbox_site.diagnose(table).verdict == "inconclusive"
    catalog.faults.refuse(503, times=None, when=lambda request: request.operation == "headwaterSignals")
    with pytest.raises(CatalogUnavailable, match="503"):
        sandbox_site.diagnose(table)
    catalog.faults.clear()
    with (
        Catalog(CatalogSettings(f"{catalog.url}/elsewhere")) as wrong,
        pytest.raises(CatalogError, match="DATAHUB_GMS_URL"),
    ):
        wrong.config()
    catalog.faults.require_tokens("secret")
    with pytest.raises(CatalogForbidden, match="token"):
        sandbox_site.diagnose(table)
    catalog.stop()
    with pytest.raises(CatalogUnavailable, match="cannot be reached"):
        sandbox_site.diagnose(table)


def test_an_upstream_that_the_token_may_not_read_is_a_gap(sandbox_site, catalog):
    site = sandbox_site
    parents = [site.estate.table(f"db.p{number}") for number in range(5)]
    child = site.estate.table("db.child", parents)
    fail_check(site, parents[0])
    site.publish()
    catalog.faults.forbid_reading(parents[3])
    diagnosis = site.diagnose(child)
    assert ([cause.asset for cause in diagnosis.causes], diagnosis.coverage.complete) == ([parents[0]], False)
    assert "may not read" in gaps(diagnosis, parents[3])
    with pytest.raises(CatalogForbidden, match="GET_ENTITY"):
        site.diagnose(parents[3])


def test_more_results_are_read_until_the_first_failure_is_in_view(site):
    table = site.estate.table(f"{site.db}.t")
    site.estate.assertion(
        table, "check", {site.now - hours * HOUR: "FAILURE" if hours <= 40 else "SUCCESS" for hours in range(1, 50)}
    )
    site.publish()
    assert site.diagnose(table).causes[0].onset == iso(site.now - 40 * HOUR)
