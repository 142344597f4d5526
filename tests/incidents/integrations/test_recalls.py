"""What pipelines' successes do for a recall."""

import pytest

from approvals.models import Work, WorkState
from incidents.integrations.dbt.tasks import READ_DBT
from incidents.integrations.openlineage.tasks import READ_LINEAGE
from incidents.recalls.services.builds import reported_rebuilds
from incidents.recalls.tasks import FOLLOW_RECALL
from tests.fixtures.desk import now
from tests.incidents.integrations.dbt import artifacts as dbt
from tests.incidents.integrations.openlineage.test_events import event
from tests.incidents.recalls.conftest import (
    BILLING,
    LEDGER,
    ORDERS,
    Recalling,
    approvers,  # noqa: F401
    shop,  # noqa: F401
    tick,
)

pytestmark = pytest.mark.slow


def followed(task):
    """Whether reading what has arrived asks for a verification."""
    Work.objects.filter(task=FOLLOW_RECALL.name).delete()
    task.run(Work.objects.get(task=task.name, state=WorkState.QUEUED).pk)
    return Work.objects.filter(task=FOLLOW_RECALL.name).exists()


def test_a_success_has_the_recall_verified_and_only_a_full_build_of_the_held_table_is_a_rebuild(shop, upload):  # noqa: F811
    Recalling(shop.desk, ORDERS).ask()
    at = now()

    def build(node, *more, nodes=None, schema="main", described=True, **flags):
        invocation = repr((node, more, nodes, schema, described, flags))
        manifest = dbt.manifest(nodes, schema, invocation if described else "another")
        results = dbt.run(dbt.result(node, "success", at), *more, invocation=invocation, **flags)
        upload(manifest=manifest, run_results=results, work=False)
        return followed(READ_DBT), [
            rebuild.asset for rebuild in reported_rebuilds([BILLING, LEDGER, ORDERS]) if rebuild.full
        ]

    never = {dbt.LEDGER: dbt.model("ledger", materialized="incremental", full_refresh=False)}
    test = {"test.shop.a": dbt.generic("unique", "id", dbt.BILLING, attached=dbt.BILLING)}
    assert build("model.shop.other", nodes={"model.shop.other": dbt.model("other")}) == (False, [])
    assert build(dbt.LEDGER) == (True, [])
    assert build(dbt.LEDGER, nodes=never, full_refresh=True) == (True, [])
    assert build(dbt.BILLING, empty=True) == (False, [])
    assert build(dbt.BILLING, schema="dev")[1] == []
    assert build(dbt.BILLING, described=False) == (True, [])
    assert build(dbt.BILLING, dbt.result("test.shop.a", "fail"), nodes=test) == (True, [])
    assert build(dbt.BILLING) == (True, [BILLING])
    assert sorted(build(dbt.LEDGER, full_refresh=True)[1]) == [BILLING, LEDGER]
    [rebuild] = reported_rebuilds([LEDGER])
    assert (rebuild.started, rebuild.full) == (at, True)
    assert "service:pipeline" in rebuild.evidence.summary

    for table, concerns in (("shop.main.other", False), ("SHOP.MAIN.LEDGER", True)):
        shop.desk.service.send("lineage", event("COMPLETE", table, outputs=[{"namespace": "duckdb", "name": table}]))
        assert followed(READ_LINEAGE) == concerns


def test_a_full_refresh_that_dbt_reports_clears_an_incremental_model(shop, upload):  # noqa: F811
    recall = shop.recall().contain()
    shop.repair()
    recall.ask("verify")
    built = [dbt.result(node, "success", tick()) for node in (dbt.BILLING, dbt.LEDGER)]
    upload(manifest=dbt.manifest(), run_results=dbt.run(*built, full_refresh=True))
    assert recall.holds() == []
    assert recall.hold(LEDGER)["proof"]["evidence"][0]["source"] == "run_results.json"
