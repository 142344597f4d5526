"""Last night a script turned one order of 142.80 into 14,280.00, and a mart, a dashboard and a model took it in.

The catalog's history ends with that night, and the files are made once. So whatever a recall repairs stays repaired.
"""

import shutil
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from evaluation.demo import forecast, ledger
from evaluation.demo.calendar import Calendar, Scenario
from evaluation.demo.dbt_ingestion import ingest
from evaluation.demo.paths import registry_file
from evaluation.estate.records import Estate, dataset_urn
from incidents.policy import Policy
from incidents.policy.snapshots import take_snapshot
from lineage.core.times import DAY, MINUTE

PLATFORM = "duckdb"
DOMAIN = "finance"
MART = "billing.analytics.monthly_revenue"
FEATURE_TABLE = "revenue_features"
WAREHOUSE = "warehouses/billing.duckdb"
URL = f"duckdb:///{WAREHOUSE}"
NIGHTS = 10
# Minutes into a night. Tests run after the models, so a failing one stops nothing.
SNAPSHOT_MINUTE = 0
MISTAKE_MINUTE = 10
RUN_MINUTE = 20
TEST_MINUTE = 50
PROFILE_MINUTE = 55
TRAINING_MINUTE = 90

POLICY: dict[str, list[dict[str, Any]]] = {
    "warehouses": [{"platform": PLATFORM, "instance": "billing", "url": URL}],
    "assets": [
        {
            "match": ledger.SOURCE,
            "checks": [{"name": "amount range", "column": "amount", "range": {"min": 0, "max": 1000}}],
        },
        {
            "match": MART,
            "checks": [{"name": "revenue per order", "column": "revenue", "sql": "revenue <= 300 * orders"}],
        },
    ],
}
RECOVERY = {
    "snapshots": {"folder": "snapshots", "tables": [ledger.SOURCE]},
    "steps": [
        {"name": "Restore the booked orders", "assets": [ledger.SOURCE], "restore": {"url": URL}},
        {"name": "Build the billing models", "assets": ["model.billing.*"], "dbt": {"project_dir": "billing"}},
        {
            "name": "Materialise the revenue features",
            "assets": [f"urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,{FEATURE_TABLE})"],
            "full_refresh": True,
            "sql": {"url": URL, "statements": [ledger.FEATURES]},
        },
    ],
}


def build(estate: Estate, calendar: Calendar) -> Scenario:
    ingest(estate, ledger.project(), ledger.findings()[0].columns, platform=PLATFORM, domain=DOMAIN)
    _record_nights(estate, calendar)
    mart = dataset_urn(MART, PLATFORM)
    estate.own(estate.dashboard("Revenue by region", [mart]), "finance-data", domain=DOMAIN)
    feature = estate.feature(FEATURE_TABLE, "recent_revenue", [mart])
    deployment = estate.deployment("revenue-forecast-endpoint")
    models = forecast.describe(estate, _versions(calendar), feature, deployment)
    for urn in (feature, estate.feature_table(FEATURE_TABLE, [feature]), *models):
        estate.own(urn, "ml-team", domain=DOMAIN)
    # DataHub gives a deployment no domain.
    estate.own(deployment, "ml-team")
    return Scenario(mart, "revenue")


def create_files(home: Path, calendar: Calendar) -> None:
    """Makes whichever is missing of the dbt project, the warehouse and the registry."""
    if not (home / "billing").exists():
        shutil.copytree(ledger.PROJECT, home / "billing.new", copy_function=shutil.copyfile, dirs_exist_ok=True)
        (home / "billing.new").rename(home / "billing")
    if not (home / WAREHOUSE).exists():
        _fill_warehouse(home, calendar)
    if not registry_file(home).exists():
        forecast.create_registry(registry_file(home), _versions(calendar))


def _at(calendar: Calendar, night: int, minutes: int) -> int:
    return calendar.night + night * DAY + minutes * MINUTE


def _versions(calendar: Calendar) -> list[forecast.Version]:
    before, after = ledger.findings()
    return [
        forecast.Version(_at(calendar, -7, TRAINING_MINUTE), before.fit),
        forecast.Version(_at(calendar, 0, TRAINING_MINUTE), after.fit),
    ]


def _record_nights(estate: Estate, calendar: Calendar) -> None:
    before, after = ledger.findings()
    nights = {night: before if night < 0 else after for night in range(-NIGHTS, 1)}
    script = {"numAffectedRows": 1, "actor": "urn:li:corpuser:ledger-corrections"}
    estate.updates(dataset_urn(ledger.SOURCE, PLATFORM), [_at(calendar, 0, MISTAKE_MINUTE)], "UPDATE", **script)
    for place, node in enumerate(ledger.project().nodes):
        urn = dataset_urn(node.table, "dbt")
        for night, measured in nights.items():
            at = _at(calendar, night, PROFILE_MINUTE)
            estate.profile(
                dataset_urn(node.table, PLATFORM), at, measured.rows[node.table], measured.figures[node.table]
            )
            if node.sql and night > -5:
                estate.run(urn, _at(calendar, night, RUN_MINUTE + 6 * place))
        for test in node.tests:
            results = {
                _at(calendar, night, TEST_MINUTE): "FAILURE" if measured.failures[test.name] else "SUCCESS"
                for night, measured in nights.items()
            }
            estate.assertion(urn, test.name, results, column=test.column)


def _fill_warehouse(home: Path, calendar: Calendar) -> None:
    """Builds it in a scratch folder, so that a killed start cannot leave a warehouse that lacks the mistake."""
    folder = home / "warehouses.new"
    draft = folder / WAREHOUSE
    shutil.rmtree(folder, ignore_errors=True)
    draft.parent.mkdir(parents=True)
    with duckdb.connect(draft) as database:
        ledger.load(database, ledger.closed_months(_at(calendar, -NIGHTS, 0)))
    recovery = {"snapshots": {"folder": str(home / "snapshots")}}
    policy = msgspec.convert({"warehouses": POLICY["warehouses"], "recovery": recovery}, Policy)
    take_snapshot(policy, ledger.SOURCE, at=_at(calendar, -1, SNAPSHOT_MINUTE), base=folder)
    with duckdb.connect(draft) as database:
        database.execute(ledger.MISTAKE)
        ledger.run_night(database)
    (home / WAREHOUSE).parent.mkdir(exist_ok=True)
    draft.rename(home / WAREHOUSE)
    shutil.rmtree(folder)
