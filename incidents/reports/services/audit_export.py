"""The audit log as a file, a few entries at a time."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Any

from django.db.models import QuerySet

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.errors import Invalid
from approvals.models import AuditEntry
from approvals.roles import Scope
from incidents.reports.events import AUDIT_EXPORT
from incidents.reports.services.audit_log import AUDIT_ROLES, search_audit_log
from incidents.reports.services.exports import FORMATS, Export, csv_chunks

FIELDS = (
    *("id", "at", "actor", "token_id", "channel", "action", "subject", "topic", "before", "after"),
    *("key_id", "previous", "hash"),
)
# One entry can list thousands of assets.
PAGE_SIZE = 200


def export_audit_log(reader: Actor, format: str, **filters: Any) -> Export:
    """Oldest first, up to the entry that records this export. `filters` are those of `search_audit_log`."""
    require(reader, AUDIT_ROLES, AUDIT_EXPORT, "audit", scope=Scope.READ)
    if format not in FORMATS:
        raise Invalid(f"The format must be {' or '.join(FORMATS)}.")
    entries = search_audit_log(reader, **filters)
    used_filters = {name: value for name, value in filters.items() if value}
    audit.record(reader, AUDIT_EXPORT, "audit", after={"format": format, "filters": used_filters})
    last_id = audit.head()[0]
    pages = _pages(entries.filter(id__lte=last_id))
    chunks = csv_chunks(FIELDS, pages) if format == "csv" else _jsonl(pages)
    return Export(f"headwater-audit-{last_id}.{format}", FORMATS[format], chunks)


def _pages(entries: QuerySet[AuditEntry]) -> Iterator[list[dict[str, Any]]]:
    """Pages by id, because a database cursor would stay open for the whole of a slow download."""
    last_id = 0
    while page := list(entries.filter(id__gt=last_id).order_by("id").values(*FIELDS)[:PAGE_SIZE]):
        last_id = page[-1]["id"]
        # The time is formatted as it was for the entry's hash, so that the export can be verified.
        yield [{**row, "at": row["at"].astimezone(UTC).isoformat(timespec="microseconds")} for row in page]


def _jsonl(pages: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    for page in pages:
        yield "".join(f"{json.dumps(row)}\n" for row in page)
