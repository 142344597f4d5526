"""Catalogs that other people's tools made, with their known answers."""

import pytest

from lineage.core.urns import name_of

MEASURES = "urn:li:dataset:(urn:li:dataPlatform:powerbi,b2fd91.datahub_order_entries.Customer_Analytics_Measures,PROD)"
BAD_STATUS = ("jaffle_shop.main.stg_orders", "assertion_failed", "status")
FAILED_BUILD = ("jaffle_shop.main.stg_customers", "job_failed", None)


def causes(diagnosis):
    return {(name_of(cause.asset), cause.kind, cause.column) for cause in diagnosis.causes}


@pytest.fixture(params=[True, False], ids=["declared siblings", "only COPY edges"])
def jaffle(request, catalog, test_data):
    catalog.sibling_hook = request.param
    return lambda *names: catalog.load(*(test_data / "jaffle-shop" / f"{name}.json" for name in names))


def test_the_healthy_jaffle_shop_is_healthy(sandbox_site, jaffle):
    jaffle("healthy")
    assert [sandbox_site.diagnose(name).verdict for name in ("customers", "orders")] == ["healthy", "healthy"]


@pytest.mark.parametrize("files", [["broken"], ["healthy", "broken"]])
def test_the_broken_jaffle_shop_has_its_known_causes(sandbox_site, jaffle, files):
    jaffle(*files)
    assert causes(sandbox_site.diagnose("orders")) == {BAD_STATUS}
    assert causes(sandbox_site.diagnose("model.jaffle_shop.customers")) == {BAD_STATUS, FAILED_BUILD}
    assert causes(sandbox_site.diagnose("landing_orders")) == {
        ("jaffle_shop.main.landing_orders", "assertion_failed", None)
    }


def test_the_showcase_has_no_signals_so_nothing_can_be_told(sandbox_site, catalog, test_data):
    catalog.load(test_data / "showcase-ecommerce")
    snapshot = sandbox_site.snapshot(MEASURES)
    assert len(catalog.requests) <= 30
    assert sum(len(asset.urns) for asset in snapshot.assets) >= 1 + 71
    diagnosis = sandbox_site.diagnose(MEASURES)
    assert (diagnosis.verdict, diagnosis.coverage.inspected, diagnosis.coverage.complete) == ("inconclusive", 0, True)
    assert f"0 of {diagnosis.coverage.assets} assets" in diagnosis.summary
