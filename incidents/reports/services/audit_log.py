"""Searching the audit log."""

from datetime import datetime

from django.db import connection
from django.db.models import QuerySet

from approvals.access import require
from approvals.actors import Actor
from approvals.models import AuditEntry
from approvals.models.audit import WEEK_OF
from approvals.roles import Role, Scope
from incidents.models.incidents import KEY_PREFIX

AUDIT_ROLES = frozenset({Role.AUDITOR, Role.ADMIN})
TABLE = AuditEntry._meta.db_table
WEEK = WEEK_OF % "at"
# A range, since with an equality Postgres may walk the primary key instead.
IN_WEEK = f"SELECT id FROM {TABLE} WHERE {WEEK} BETWEEN week AND week"
# Clocks can be set back, so ids need not follow times, and each week is asked for its own first and last.
IDS_OF_WEEKS = f"""
SELECT min(({IN_WEEK} ORDER BY {WEEK}, id LIMIT 1)), max(({IN_WEEK} ORDER BY {WEEK} DESC, id DESC LIMIT 1))
FROM generate_series(
    {WEEK_OF % f"greatest(%s::timestamptz, (SELECT min(at) FROM {TABLE}))"},
    least(%s::timestamptz, (SELECT max(at) FROM {TABLE})),
    '168 hours'
) week"""


def search_audit_log(
    reader: Actor,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    actor: str = "",
    action: str = "",
    incident: int | None = None,
) -> QuerySet[AuditEntry]:
    require(reader, AUDIT_ROLES, "audit.read", "audit", scope=Scope.READ)
    topic = None if incident is None else f"{KEY_PREFIX}{incident}"
    filters = {"at__gte": since, "at__lte": until, "actor": actor, "action__startswith": action, "topic": topic}
    entries = AuditEntry.objects.filter(**{name: value for name, value in filters.items() if value})
    return entries.filter(id__range=_id_range_for(since, until)) if since or until else entries


def _id_range_for(since: datetime | None, until: datetime | None) -> tuple[int, int]:
    """Bounds for the ids of the period's entries. Pages go by id, and would otherwise scan the log up to the period."""
    with connection.cursor() as cursor:
        cursor.execute(IDS_OF_WEEKS, [since, until])
        first, last = cursor.fetchone()
    return first or 0, last or 0
