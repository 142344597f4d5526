"""Since last night a dbt model loses two in five email addresses. Its source is fine."""

from pathlib import Path
from typing import Any

from evaluation.demo import shop_project
from evaluation.demo.calendar import Calendar, Scenario, load_nightly
from evaluation.estate.records import Estate
from lineage.core.times import DAY, MINUTE

CUSTOMERS = {"customer_id": "BIGINT", "email": "VARCHAR", "country": "VARCHAR"}
USUAL_NULL_RATES = {"customer_id": 0.0, "email": 0.02, "country": 0.01}
ROWS = 21_000
SHOP = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop."

# Each model reads the one before it. Its minute of the night, name, email column, team and description.
MODELS = (
    (25, "shop.staging.stg_customers", "email", "analytics-engineering", "Customers, with their addresses cleaned."),
    (45, "shop.marts.dim_customers", "email", "analytics-engineering", "One row for each customer."),
    (65, "shop.marts.newsletter_audience", "contact_email", "growth", "Who gets the weekly newsletter."),
)
POLICY: dict[str, list[dict[str, Any]]] = {
    # A DuckDB file stands in for the shop's Snowflake.
    "warehouses": [{"platform": "snowflake", "instance": "shop", "url": f"duckdb:///{shop_project.WAREHOUSE}"}],
    # The file has none of the shop's other tables.
    "assets": [
        {"match": f"{SHOP}*", "probe": False},
        *({"match": name, "probe": True} for name in ("shop.raw.customers", *shop_project.MODELS)),
    ],
    "repositories": [{"project": "shop", "path": shop_project.CLONE, "base": "main", "remote": shop_project.REMOTE}],
}


def create_files(home: Path, calendar: Calendar) -> None:
    """Makes only what is missing."""
    shop_project.make_warehouse(home, ROWS)
    shop_project.make_repositories(home, calendar)


def build(estate: Estate, calendar: Calendar) -> Scenario:
    raw = estate.table("shop.raw.customers", columns={**CUSTOMERS, "referrer": "VARCHAR"})
    estate.tag(raw, "PII")
    estate.own(raw, "data-platform", domain="marketing")
    # Another column of the source went wrong earlier. Nothing downstream reads it.
    load_nightly(
        estate,
        raw,
        calendar.nights(5),
        rows=ROWS,
        nulls={**USUAL_NULL_RATES, "referrer": 0.2},
        jumps={"referrer": (-4, 0.7)},
    )

    parent = raw
    parent_email = "email"
    for minutes, name, email, team, description in MODELS:
        sources = {"customer_id": "customer_id", email: parent_email, "country": "country"}
        table, node = estate.dbt_model(
            name,
            [parent],
            columns={column: CUSTOMERS[source] for column, source in sources.items()},
            derived={column: [(parent, source)] for column, source in sources.items()},
            description=description,
            properties={"dbt_file_path": shop_project.MODELS[name]},
        )
        _record_sql(estate, calendar, node, shop_project.MODELS[name])
        estate.own(table, team, domain="marketing")
        nulls = {column: USUAL_NULL_RATES[source] for column, source in sources.items()}
        load_nightly(estate, table, calendar.nights(minutes), rows=ROWS, nulls=nulls, jumps={email: (0, 0.41)})
        for number, at in calendar.nights(minutes - 5).items():
            if number > -5:
                estate.run(node, at)
        parent = table
        parent_email = email
    return Scenario(parent, parent_email)


def _record_sql(estate: Estate, calendar: Calendar, node: str, file: str) -> None:
    """The model's SQL as dbt's ingestion saw it after the last two builds."""
    for night in (-DAY, 0):
        logic = {"materialized": True, "viewLanguage": "SQL", "viewLogic": shop_project.model_at(file, night).strip()}
        estate.add(node, "viewProperties", logic, at=calendar.night + night + 30 * MINUTE)
