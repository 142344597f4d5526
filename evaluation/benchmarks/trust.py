"""The catalog requests of grading every dataset, against those of grading the deepest one."""

from pathlib import Path

from evaluation.benchmarks.measurement import Measurement
from evaluation.estate.records import Estate
from evaluation.sandbox import Sandbox
from incidents.policy import Policy
from lineage.core.errors import InvalidInput
from lineage.core.times import now
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.selections import list_assets
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.trust import Graded, grade_assets
from lineage.trust.result import Trust
from lineage.trust.selection import Selection

SHOWCASE = "showcase-ecommerce"


def measure(test_data: Path | None) -> list[Measurement]:
    """On the showcase catalog if `test_data` is, or holds, its folder; with none, on a generated one."""
    with Sandbox() as sandbox:
        if test_data is None:
            sandbox.load_records(_like_the_showcase().records)
        elif (folder := test_data if test_data.name == SHOWCASE else test_data / SHOWCASE).is_dir():
            sandbox.load(folder)
        else:
            raise InvalidInput(f"{test_data} has no folder {SHOWCASE}.")
        return [count_requests(sandbox, "the showcase catalog" if test_data else "a generated catalog")]


def count_requests(sandbox: Sandbox, name: str) -> Measurement:
    policy = Policy().grading
    at = now()
    with Catalog(CatalogSettings(sandbox.url)) as catalog:

        def graded(urns: list[str]) -> dict[str, Trust]:
            results = grade_assets(catalog, urns, policy, Memory(), at=at)
            return {urn: result.trust for urn, result in results if isinstance(result, Graded)}

        sandbox.requests.clear()
        urns = list_assets(catalog, Selection(type="dataset"), policy.batch.most)
        together = graded(urns)
        shared = len(sandbox.requests)
        deepest = max(together, key=lambda urn: together[urn].upstream)
        sandbox.requests.clear()
        if graded([deepest]) != {deepest: together[deepest]} or len(together) != len(urns):
            raise RuntimeError("Grading all datasets at once gave another answer than grading one.")
    return Measurement(
        name=f"Grading all {len(urns)} datasets of {name}",
        value=shared,
        baseline_name="the deepest one",
        baseline=len(sandbox.requests),
        unit="requests",
        target=3,
    )


def _like_the_showcase() -> Estate:
    """Twelve tables go from Postgres by S3 to Snowflake and dbt, into one wide mart that reports read."""
    estate = Estate(now())
    sources = []
    for number in range(12):
        name = f"shop.orders.table_{number}"
        table = estate.table(name, platform="postgres")
        file = estate.table(name, platform="s3")
        loaded, source = estate.dbt_source(name, description="As loaded.")
        estate.job(f"export_{number}", "export", inputs=[table], outputs=[file])
        estate.job(f"import_{number}", "import", inputs=[file], outputs=[loaded])
        estate.tag(loaded, "PII")
        estate.own(source, "platform")
        sources.append(source)
    reports = [estate.dbt_model("shop.analytics.order_details", sources)[0]]
    for number in range(17):
        reports.append(estate.table(f"reports.report_{number}", [reports[number // 6]], platform="tableau"))
    return estate
