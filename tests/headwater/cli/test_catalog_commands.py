"""`diagnose` and `doctor`, as subprocesses."""

import json

import pytest

from evaluation.demo.company import build_company
from evaluation.estate.records import Estate
from lineage.core.times import DAY, iso
from tests.fixtures.desk import NOBODY_HOME, now
from tests.fixtures.stack import headwater

pytestmark = pytest.mark.slow


@pytest.fixture
def run(catalog, tmp_path):
    catalog.load_records(build_company(now(), now())[0].records)

    def run(*arguments, **settings):
        result = headwater(*arguments, cwd=tmp_path, **{"DATAHUB_GMS_URL": catalog.url, **settings})
        assert "Traceback" not in result.stderr
        assert catalog.writes == []
        return result

    return run


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_json_is_one_line_for_each_asset_and_the_highest_code_wins(run):
    result = run("diagnose", "--json", "payments_broken_do_not_use", "nope", "orders", "urn:li:x", "DAILY_SALES")
    assert result.returncode == 2
    outcomes = [line.get("verdict") or line["error"]["code"] for line in lines(result)]
    assert outcomes == ["healthy", "asset_unknown", "asset_ambiguous", "invalid", "cause_found"]
    assert lines(result)[1]["asset"] == "nope"


def test_people_get_a_tree_and_are_told_what_was_resolved(run):
    result = run("diagnose", "newsletter_audience", "--column", "contact_email")
    assert (result.returncode, "Resolved newsletter_audience to" in result.stderr) == (1, True)
    assert all(text in result.stdout for text in ("CAUSE FOUND", "stg_customers.email", "Ruled out", "datahub graphql"))


def test_an_earlier_time_sees_no_later_fault_and_gives_the_same_bytes_twice(run):
    first, second = (
        run("diagnose", "daily_sales", "--json", "--at", iso(now() // DAY * DAY - 5 * DAY)) for _ in range(2)
    )
    assert (first.returncode, lines(first)[0]["verdict"], first.stdout) == (0, "healthy", second.stdout)
    assert "ISO 8601" in run("diagnose", "daily_sales", "--at", "01/02/2026").stderr


def test_a_name_cannot_drive_the_terminal(run, catalog):
    estate = Estate(now())
    estate.assertion(estate.table("db.[red]t"), "\x1b[2Jcheck", {now(): "FAILURE"})
    catalog.load_records(estate.records)
    shown = run("diagnose", "db.[red]t").stdout
    assert ("\x1b" in shown, "db.[red]t" in shown, r"\x1b[2Jcheck" in shown) == (False, True, True)


def test_no_catalog_is_an_error_and_never_health(run, catalog):
    assert "DATAHUB_GMS_URL" in lines(run("diagnose", "--json", "a", DATAHUB_GMS_URL=""))[0]["error"]["message"]
    catalog.stop()
    result = run("diagnose", "--json", "daily_sales")
    assert (result.returncode, lines(result)[0]["error"]["code"]) == (2, "catalog_unavailable")
    assert run("doctor", "--catalog").returncode == 2


def test_doctor_reports_coverage_and_the_setting_that_fills_a_gap(run):
    result = run("doctor", "--json")
    found = {line["name"]: line for line in lines(result)}
    assert result.returncode == 0, result.stdout
    assert {found[name]["status"] for name in ("DataHub", "read token", "ingestion", "freshness", "MCP server")} == {
        "ok"
    }
    assert "1.6" in found["DataHub"]["detail"]
    assert (found["assertion_failed"]["status"], "run_results_paths" in found["assertion_failed"]["fix"]) == (
        "note",
        True,
    )


def test_doctor_names_missing_privileges(run, catalog):
    catalog.faults.require_tokens("writer", read_only=["reader"])
    catalog.faults.withhold("profiles")
    result = run("doctor", "--catalog", DATAHUB_GMS_TOKEN="reader", DATAHUB_MCP_URL=NOBODY_HOME.url)
    assert result.returncode == 1
    assert all(text in result.stdout for text in ("lacks VIEW_DATASET_PROFILE", "lacks EDIT_ENTITY", "the SDK does"))
    assert "lacks MANAGE_STRUCTURED_PROPERTIES" in result.stdout


def test_impact_lists_consumers_by_owner_and_exits_2_when_cut_off(run, tmp_path):
    shown = run("impact", "shop.raw.orders")
    assert shown.returncode == 0
    assert all(text in shown.stdout for text in ("reaches 4 assets", "analytics-engineering", "Daily sales"))
    (tmp_path / "headwater.yaml").write_text("limits: {assets_per_walk: 2}")
    result = run("impact", "--json", "shop.raw.orders")
    assert (result.returncode, lines(result)[0]["complete"], len(lines(result)[0]["assets"])) == (2, False, 1)


@pytest.mark.parametrize("token", ["\u201chunter2\u201d", "hunter2\nwrapped"])
def test_a_badly_pasted_catalog_token_is_named_and_not_shown(run, token):
    result = run("diagnose", "--json", "daily_sales", DATAHUB_GMS_TOKEN=token)
    assert result.returncode == 2
    assert "hunter2" not in result.stdout + result.stderr
    assert "DATAHUB_GMS_TOKEN" in lines(result)[0]["error"]["message"]
