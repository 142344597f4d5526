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


def usage_stats(urn: str, asked: Usage, context: Context) -> Json | None:
    if asked.range is None:
        raise Unhandled("Name is null: usageStats needs a range, although the schema makes it optional")
    if not context.caller.can_view("usage"):
        return None
    try:
        return context.catalog.cached((urn, asked), DAY_SECONDS, lambda: _usage(context.catalog, urn, asked))[0]
    except (LookupError, ValueError, OSError):
        # Whatever goes wrong, an unknown time zone for one, DataHub answers with empty statistics.
        return {}


def _usage(catalog: Catalog, urn: str, asked: Usage) -> Json:
    zone = ZoneInfo(asked.time_zone)
    now = catalog.now()
    start = now - RANGE_DAYS[asked.range] * DAY_SECONDS * 1000 - 1 if asked.range in RANGE_DAYS else 0
    rows = catalog.timeseries.between(urn, "datasetUsageStatistics", start, now)
    days: dict[date, Json] = {}
    users: dict[str, Json] = {}
    columns: Counter[str] = Counter()
    for event in sorted((row.value for row in rows), key=lambda event: event["timestampMillis"]):
        # Within a day the latest figures win, but users' and columns' counts add up.
        days.setdefault(datetime.fromtimestamp(event["timestampMillis"] / 1000, zone).date(), {}).update(event)
        for each in event.get("userCounts", ()):
            before = users.get(each["user"], {"count": 0})
            users[each["user"]] = {**before, **each, "count": before["count"] + each["count"]}
        for each in event.get("fieldCounts", ()):
            columns[each["fieldPath"]] += each["count"]
    span = range((max(days) - min(days)).days + 1 if days else 0)
    totals = [metrics["totalSqlQueries"] for metrics in days.values() if "totalSqlQueries" in metrics]
    return {
        "buckets": [
            {
                "bucket": int(datetime.combine(day, time(), zone).timestamp() * 1000),
                "resource": urn,
                "metrics": days.get(day, {}),
            }
            for day in (next(iter(days)) + timedelta(days=offset) for offset in span)
        ],
        "aggregations": {
            "uniqueUserCount": len(users),
            "totalSqlQueries": sum(totals) if totals else None,
            "users": [users[name] for name in sorted(users)],
            "fields": [{"fieldName": name, "count": count} for name, count in sorted(columns.items())],
        },
    }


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
