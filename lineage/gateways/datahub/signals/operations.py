"""A table's operations. Each ingestion reports those in its window again, and DataHub keeps every report."""

from sys import intern

from msgspec.structs import replace

from lineage.core.observations import Operation
from lineage.core.times import DAY
from lineage.gateways.datahub import queries
from lineage.gateways.datahub.client import Catalog, Json, chunks

MORE_REPORTS = 5000
# So that one answer stays at a few megabytes.
TABLES_PER_REQUEST = 5
# Enough to see each weekday twice.
HISTORY_WANTED = 15 * DAY


def fetch_more_operations(catalog: Catalog, entities: dict[str, Json], limit: int) -> None:
    """Where repeats have filled an entity's `limit` reports, replaces them in place with a longer list."""
    crowded = [urn for urn, entity in entities.items() if _is_crowded(entity.get("operations") or [], limit)]
    for urns in chunks(crowded, TABLES_PER_REQUEST):
        for longer in catalog.entities(queries.MORE_OPERATIONS, urns, points=MORE_REPORTS)[0]:
            if longer.get("operations"):
                entities[longer["urn"]]["operations"] = longer["operations"]


def _is_crowded(reports: list[Json], limit: int) -> bool:
    if len(reports) < limit:
        return False
    times = {report["lastUpdatedTimestamp"] for report in reports}
    return len(times) <= limit // 2 and max(times) - min(times) < HISTORY_WANTED


def parse_operations(reports: list[Json]) -> tuple[Operation, ...]:
    """Each operation once, oldest first."""
    operations: dict[Operation, Operation] = {}
    for report in sorted(map(_parse_report, reports), key=lambda report: report.reported_at):
        identity = replace(report, reported_at=0)
        first = operations.get(identity)
        operations[identity] = replace(first, repeated_at=report.reported_at) if first else report
    return tuple(sorted(operations.values(), key=lambda operation: (operation.at, repr(operation))))


def _parse_report(report: Json) -> Operation:
    kind = report["operationType"]
    custom = (report.get("customOperationType") or "").upper()
    if kind == "CUSTOM" and custom.startswith(("ALTER", "GRANT", "REVOKE", "COMMENT", "RENAME")):
        kind = "ALTER"
    return Operation(
        at=report["lastUpdatedTimestamp"],
        reported_at=report["timestampMillis"],
        type=intern(kind),
        actor=intern(report.get("actor") or ""),
        rows=report.get("numAffectedRows"),
    )
