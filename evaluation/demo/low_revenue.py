"""A dashboard's revenue is 30% low, and every job and test is green. A filter drops a new order status.

The catalog has no profiles and no failure, so only the rows and the SQL can tell. Unlike the other scenarios' faults,
this one is dated from the latest start: it always covers the last three whole days.
"""

from pathlib import Path
from typing import Any

from evaluation.demo import web_orders
from evaluation.demo.calendar import Calendar, Scenario
from evaluation.demo.dbt_ingestion import ingest
from evaluation.demo.repositories import Commit, create_repositories
from evaluation.estate.records import Estate, dataset_urn
from lineage.core.times import DAY, MINUTE

PLATFORM = "duckdb"
DOMAIN = "sales"
MART = "storefront.analytics.daily_revenue"
DASHBOARD = "Webshop revenue"
WAREHOUSE = "warehouses/storefront.duckdb"
CLONE = "repositories/storefront"
REMOTE = "repositories/storefront.git"
RECORDED_DAYS = 7
# Minutes after midnight, UTC.
LOAD_MINUTE = 5
RUN_MINUTE = 10
TEST_MINUTE = 45

POLICY: dict[str, list[dict[str, Any]]] = {
    "warehouses": [{"platform": PLATFORM, "instance": "storefront", "url": f"duckdb:///{WAREHOUSE}"}],
    "repositories": [{"project": "storefront", "path": CLONE, "base": "main", "remote": REMOTE}],
}


def create_files(home: Path, calendar: Calendar) -> None:
    today = _last_build_day(calendar)
    web_orders.fill_warehouse(home / WAREHOUSE, today)
    first_commit = Commit((today - web_orders.HISTORY_DAYS) * DAY, "Model the webshop's daily revenue")
    create_repositories(web_orders.PROJECT, [first_commit], clone=home / CLONE, remote=home / REMOTE)


def build(estate: Estate, calendar: Calendar) -> Scenario:
    ingest(estate, web_orders.project(), web_orders.columns(), platform=PLATFORM, domain=DOMAIN)
    _record_builds(estate, _last_build_day(calendar))
    mart = dataset_urn(MART, PLATFORM)
    estate.own(estate.dashboard(DASHBOARD, [mart]), "finance-data", domain=DOMAIN)
    return Scenario(mart, "revenue")


def _last_build_day(calendar: Calendar) -> int:
    return (calendar.now - TEST_MINUTE * MINUTE) // DAY


def _record_builds(estate: Estate, today: int) -> None:
    midnights = [(today - days_ago) * DAY for days_ago in reversed(range(RECORDED_DAYS))]
    project = web_orders.project()
    estate.updates(
        dataset_urn(web_orders.SOURCE, PLATFORM), [midnight + LOAD_MINUTE * MINUTE for midnight in midnights]
    )
    for place, model in enumerate(project.models):
        for midnight in midnights:
            estate.run(dataset_urn(model.table, "dbt"), midnight + (RUN_MINUTE + 6 * place) * MINUTE)
    passes = {midnight + TEST_MINUTE * MINUTE: "SUCCESS" for midnight in midnights}
    for node in project.nodes:
        for test in node.tests:
            estate.assertion(dataset_urn(node.table, "dbt"), test.name, passes, column=test.column)
