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
PAGE = 200


def export_audit_log(reader: Actor, format: str, **filters: Any) -> Export:
    """Oldest first, up to the entry that records this export. `filters` are those of `search_audit_log`."""
    require(reader, AUDIT_ROLES, AUDIT_EXPORT, "audit", scope=Scope.READ)
    if format not in FORMATS:
        raise Invalid(f"The format must be {' or '.join(FORMATS)}.")
    entries = search_audit_log(reader, **filters)
    used = {name: value for name, value in filters.items() if value}
    audit.record(reader, AUDIT_EXPORT, "audit", after={"format": format, "filters": used})
    last = audit.head()[0]
    pages = _pages(entries.filter(id__lte=last))
    chunks = csv_chunks(FIELDS, pages) if format == "csv" else _jsonl(pages)
    return Export(f"headwater-audit-{last}.{format}", FORMATS[format], chunks)


def _pages(entries: QuerySet[AuditEntry]) -> Iterator[list[dict[str, Any]]]:
    """By id rather than through a cursor, which a slow download would keep open."""
    last = 0
    while page := list(entries.filter(id__gt=last).order_by("id").values(*FIELDS)[:PAGE]):
        last = page[-1]["id"]
        # As it was signed.
        yield [{**row, "at": row["at"].astimezone(UTC).isoformat(timespec="microseconds")} for row in page]


def _jsonl(pages: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    for page in pages:
        yield "".join(f"{json.dumps(row)}\n" for row in page)
