"""All the scenarios in one estate."""

from collections.abc import Mapping

from evaluation.demo import failed_job, low_revenue, null_rate, revenue, stale_data, trap
from evaluation.demo.calendar import Calendar, Scenario
from evaluation.estate.records import Estate

SCENARIOS = {
    "low-revenue": low_revenue.build,
    "failed-job": failed_job.build,
    "null-rate": null_rate.build,
    "trap": trap.build,
    "stale-data": stale_data.build,
    "revenue": revenue.build,
}
TEAMS = ("data-platform", "analytics-engineering", "growth", "finance-data", "ml-team")
DOMAINS = ("sales", "marketing", "finance", "logistics")


def build_company(
    founded: int, now: int, joined: Mapping[str, int] | None = None
) -> tuple[Estate, dict[str, Scenario]]:
    """`joined` gives the start of any scenario that is not dated from `founded`."""
    estate = Estate(now)
    joined = joined or {}
    for team in TEAMS:
        info = {"displayName": team.replace("-", " ").capitalize(), "admins": [], "members": [], "groups": []}
        estate.add(f"urn:li:corpGroup:{team}", "corpGroupInfo", info)
    for domain in DOMAINS:
        estate.add(f"urn:li:domain:{domain}", "domainProperties", {"name": domain.capitalize(), "customProperties": {}})
    return estate, {name: build(estate, Calendar(joined.get(name, founded), now)) for name, build in SCENARIOS.items()}
