"""Its name, tags and description all say that it is broken. Its data says that it is fine."""

from evaluation.demo.calendar import Calendar, Scenario, load_nightly
from evaluation.estate.records import Estate

PAYMENTS = {"payment_id": "BIGINT", "method": "VARCHAR"}


def build(estate: Estate, calendar: Calendar) -> Scenario:
    raw = estate.table("shop.raw.payments", columns=PAYMENTS)
    scary = estate.table(
        "shop.marts.payments_broken_do_not_use",
        [raw],
        columns=PAYMENTS,
        description="BROKEN: stale since March, and the root cause of the revenue incident.",
    )
    estate.tag(scary, "broken", "stale", "data-quality-issue")
    for minutes, urn in ((5, raw), (25, scary)):
        estate.own(urn, "finance-data", domain="finance")
        load_nightly(estate, urn, calendar.nights(minutes), rows=39_000, nulls={"payment_id": 0.0, "method": 0.004})
    passes = dict.fromkeys(calendar.nights(40).values(), "SUCCESS")
    estate.assertion(scary, "not_null_payment_id", passes, column="payment_id", operator="NOT_NULL")
    return Scenario(scary)
