"""Searching the audit log."""

from datetime import datetime

from django.db.models import QuerySet

from approvals.access import require
from approvals.actors import Actor
from approvals.models import AuditEntry
from approvals.roles import Role, Scope
from incidents.models.incidents import KEY_PREFIX

AUDIT_ROLES = frozenset({Role.AUDITOR, Role.ADMIN})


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
    wanted = {"at__gte": since, "at__lte": until, "actor": actor, "action__startswith": action, "topic": topic}
    return AuditEntry.objects.filter(**{name: value for name, value in wanted.items() if value})
