"""A recall of models that dbt skipped, from the uploads that say so."""

import json

import pytest

from incidents.models.runs import ModelRuns
from lineage.core.times import DAY, HOUR, moment
from tests.fixtures.desk import now
from tests.incidents.integrations.dbt import artifacts as dbt
from tests.incidents.recalls.conftest import (
    BILLING,
    LEDGER,
    approvers,  # noqa: F401
    shop,  # noqa: F401
    short,
    tick,
)

pytestmark = pytest.mark.slow

# ruff: noqa: F811

STALE = ["billing", "billing_view", "ledger", "takings"]


@pytest.fixture
def send(upload):
    def send(status, *nodes, at=None, models=None, schema="main", run=dbt.run, **flags):
        at = at or tick()
        # dbt gives a skipped model no timing.
        untimed = {"timing": []} if status == "skipped" else {}
        results = run(*(dbt.result(node, status, at, **untimed) for node in nodes), invocation=str(at), **flags)
        results["metadata"]["generated_at"] = moment(at).isoformat()
        upload(manifest=dbt.manifest(models, schema=schema, invocation=str(at)), run_results=results)

    return send


@pytest.fixture
def recall(shop, send):
    """Both models were last built before the bad order came. The uploads arrive out of order."""
    send("skipped", dbt.BILLING, dbt.LEDGER, at=now() - 2 * HOUR)
    send("success", dbt.BILLING, dbt.LEDGER, at=now() - 2 * DAY)
    return shop.recall().contain()


def stale(assets):
    return sorted(short(affected["asset"]) for affected in assets if affected["stale"])


def test_they_are_stale_and_held_until_an_ordinary_run_has_caught_them_up(shop, recall, send):
    assert stale(recall.incident["impact"]["assets"]) == stale(recall.incident["recall"]["holds"]) == STALE
    assert "none of the bad rows" in recall.hold(LEDGER)["stale"]
    shop.repair()
    recall.ask("verify")
    assert recall.holds() == STALE
    assert recall.hold(BILLING)["action"].startswith("Run it as usual")

    send("success", dbt.BILLING)
    microbatch = {dbt.LEDGER: dbt.model("ledger", materialized="incremental", incremental_strategy="microbatch")}
    for other in ({"empty": True}, {"schema": "dbt_ann"}, {"run": dbt.fusion_run}, {"models": microbatch}):
        send("success", dbt.LEDGER, **other)
        assert recall.holds() == ["ledger"], other
    send("success", dbt.LEDGER)
    assert recall.holds() == []
    assert "never held the bad rows" in recall.hold(LEDGER)["proof"]["summary"]


def test_one_that_is_built_from_the_bad_data_is_contaminated(shop, recall, send):
    send("success", dbt.BILLING)
    assert stale(recall.incident["recall"]["holds"]) == ["ledger"]
    send("success", dbt.LEDGER)
    assert stale(recall.incident["recall"]["holds"]) == []
    shop.repair()
    recall.ask("verify")
    send("success", dbt.BILLING)
    send("success", dbt.LEDGER)
    assert (recall.holds(), "as a full refresh" in recall.hold(LEDGER)["action"]) == (["ledger"], True)


def test_a_skip_in_development_shows_nothing(shop, send):
    send("success", dbt.BILLING, at=now() - 2 * DAY)
    send("skipped", dbt.BILLING, schema="dbt_ann")
    send("skipped", dbt.BILLING, target="dev")
    assert stale(shop.recall().incident["impact"]["assets"]) == []


def test_many_skips_do_not_push_out_the_last_build(send):
    for status in ("success", "skipped", "skipped", "skipped"):
        send(status, dbt.BILLING)
    assert [run["outcome"] for run in ModelRuns.objects.get().runs] == ["built", "skipped"]


def test_the_skips_of_jaffle_shops_failed_run_are_kept(upload, test_data):
    files = {path.stem: json.loads(path.read_text()) for path in (test_data / "jaffle-shop/failed-run").iterdir()}
    upload(**files)
    tables = {
        result["unique_id"]: {"success": "built", "error": "unknown", "skipped": "skipped"}[result["status"]]
        for result in files["run_results"]["results"]
        if files["manifest"]["nodes"].get(result["unique_id"], {}).get("config", {}).get("materialized") == "table"
    }
    kept = {row.dbt_id: row.runs[0]["outcome"] for row in ModelRuns.objects.filter(dbt_id__startswith="model.")}
    assert kept == tables
    assert "skipped" in kept.values()
