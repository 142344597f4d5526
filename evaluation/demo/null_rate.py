"""Since last night a dbt model loses two in five email addresses. Its source is fine."""

from evaluation.demo.calendar import Calendar, Scenario, load_nightly
from evaluation.estate import Estate

CUSTOMERS = {"customer_id": "BIGINT", "email": "VARCHAR", "country": "VARCHAR"}
USUAL = {"customer_id": 0.0, "email": 0.02, "country": 0.01}


def build(estate: Estate, calendar: Calendar) -> Scenario:
    raw = estate.table("shop.raw.customers", columns={**CUSTOMERS, "referrer": "VARCHAR"})
    estate.tag(raw, "PII")
    estate.own(raw, "data-platform", domain="marketing")
    # Another column of the source went wrong earlier. Nothing downstream reads it.
    load_nightly(
        estate, raw, calendar.nights(5), rows=21_000, nulls={**USUAL, "referrer": 0.2}, jumps={"referrer": (-4, 0.7)}
    )

    parent, reads = raw, "email"
    for minutes, name, email, team, description in (
        (
            25,
            "shop.staging.stg_customers",
            "email",
            "analytics-engineering",
            "Customers, with their addresses cleaned.",
        ),
        (45, "shop.marts.dim_customers", "email", "analytics-engineering", "One row for each customer."),
        (65, "shop.marts.newsletter_audience", "contact_email", "growth", "Who gets the weekly newsletter."),
    ):
        sources = {"customer_id": "customer_id", email: reads, "country": "country"}
        table, node = estate.dbt_model(
            name,
            [parent],
            columns={column: CUSTOMERS[source] for column, source in sources.items()},
            derived={column: [(parent, source)] for column, source in sources.items()},
            description=description,
        )
        estate.own(table, team, domain="marketing")
        nulls = {column: USUAL[source] for column, source in sources.items()}
        load_nightly(estate, table, calendar.nights(minutes), rows=21_000, nulls=nulls, jumps={email: (0, 0.41)})
        for number, at in calendar.nights(minutes - 5).items():
            if number > -5:
                estate.run(node, at)
        parent, reads = table, email
    return Scenario(parent, reads)
