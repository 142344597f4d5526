"""`usageStats`: daily buckets, counted back from now and cached for a day."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from evaluation.sandbox.errors import Unhandled
from evaluation.sandbox.gql.fields import Arguments, Context, Field, Types, constant, fields
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.catalog import Catalog

DAY_SECONDS = 86_400
RANGE_DAYS = {"DAY": 2, "WEEK": 8, "MONTH": 31, "QUARTER": 92, "HALF_YEAR": 183, "YEAR": 366}


class Usage(Arguments, frozen=True, kw_only=True):
    range: Literal["DAY", "WEEK", "MONTH", "QUARTER", "HALF_YEAR", "YEAR", "ALL"] | None = None
    time_zone: str = "UTC"
    # The server reads neither of these.
    resource: str | None = None
    start_time_millis: int | None = None


def usage_stats(urn: str, params: Usage, context: Context) -> Json | None:
    if params.range is None:
        raise Unhandled("Name is null: usageStats needs a range, although the schema makes it optional")
    if not context.caller.can_view("usage"):
        return None
    try:
        return context.catalog.cached((urn, params), DAY_SECONDS, lambda: _usage(context.catalog, urn, params))[0]
    except (LookupError, ValueError, OSError):
        # Whatever goes wrong, an unknown time zone for one, DataHub answers with empty statistics.
        return {}


def _usage(catalog: Catalog, urn: str, params: Usage) -> Json:
    zone = ZoneInfo(params.time_zone)
    now = catalog.now()
    start = now - RANGE_DAYS[params.range] * DAY_SECONDS * 1000 - 1 if params.range in RANGE_DAYS else 0
    rows = catalog.timeseries.between(urn, "datasetUsageStatistics", start, now)
    events = sorted((row.value for row in rows), key=lambda event: event["timestampMillis"])
    days: dict[date, Json] = {}
    for event in events:
        # Within a day, the latest figures win.
        days.setdefault(datetime.fromtimestamp(event["timestampMillis"] / 1000, zone).date(), {}).update(event)
    totals = [metrics["totalSqlQueries"] for metrics in days.values() if "totalSqlQueries" in metrics]
    users = _user_counts(events)
    return {
        "buckets": _buckets(urn, days, zone),
        "aggregations": {
            "uniqueUserCount": len(users),
            "totalSqlQueries": sum(totals) if totals else None,
            "users": users,
            "fields": _column_counts(events),
        },
    }


def _buckets(urn: str, days: dict[date, Json], zone: ZoneInfo) -> list[Json]:
    """One for each day from the first to the last, also for a day without an event."""
    if not days:
        return []
    first = min(days)
    buckets = []
    for offset in range((max(days) - first).days + 1):
        day = first + timedelta(days=offset)
        midnight = int(datetime.combine(day, time(), zone).timestamp() * 1000)
        buckets.append({"bucket": midnight, "resource": urn, "metrics": days.get(day, {})})
    return buckets


def _user_counts(events: list[Json]) -> list[Json]:
    users: dict[str, Json] = {}
    for event in events:
        for usage in event.get("userCounts", ()):
            before = users.get(usage["user"], {"count": 0})
            users[usage["user"]] = {**before, **usage, "count": before["count"] + usage["count"]}
    return [users[name] for name in sorted(users)]


def _column_counts(events: list[Json]) -> list[Json]:
    columns: Counter[str] = Counter()
    for event in events:
        for usage in event.get("fieldCounts", ()):
            columns[usage["fieldPath"]] += usage["count"]
    return [{"fieldName": name, "count": count} for name, count in sorted(columns.items())]


def stats_summary(urn: str, _: Arguments, context: Context) -> Json | None:
    if (usage := usage_stats(urn, Usage(range="MONTH"), context)) is None:
        return None
    totals = usage.get("aggregations", {})
    return {
        "queryCountLast30Days": totals.get("totalSqlQueries"),
        "uniqueUserCountLast30Days": totals.get("uniqueUserCount"),
    }


USAGE_STATS = Field(usage_stats, "UsageQueryResult", Usage)
STATS_SUMMARY = Field(stats_summary, "DatasetStatsSummary")

TYPES: Types = {
    "UsageQueryResult": fields(buckets="UsageAggregation", aggregations="UsageQueryResultAggregations"),
    "UsageAggregation": fields("bucket resource", duration=constant("DAY"), metrics="UsageAggregationMetrics"),
    "UsageAggregationMetrics": fields(
        "uniqueUserCount totalSqlQueries topSqlQueries",
        users=constant(None, "UserUsageCounts"),
        fields=constant(None, "FieldUsageCounts"),
    ),
    "UsageQueryResultAggregations": fields(
        "uniqueUserCount totalSqlQueries", users="UserUsageCounts", fields="FieldUsageCounts"
    ),
    "UserUsageCounts": fields("count userEmail", user="CorpUser"),
    "FieldUsageCounts": fields("fieldName count"),
    "DatasetStatsSummary": fields("queryCountLast30Days uniqueUserCountLast30Days"),
}
