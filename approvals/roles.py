"""What a person or a token may be allowed to do. No role implies another."""

from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    RESPONDER = "responder"
    AUDITOR = "auditor"
    ADMIN = "admin"
    CATALOG_APPROVER = "catalog-approver"
    CODE_APPROVER = "code-approver"
    RECOVERY_APPROVER = "recovery-approver"
    ML_APPROVER = "ml-approver"


class Scope(StrEnum):
    """What a token may be used for. A session has every scope."""

    READ = "read"
    WRITE = "write"
    APPROVE = "approve"


ANY_ROLE = frozenset(Role)
APPROVER_ROLES = frozenset({Role.CATALOG_APPROVER, Role.CODE_APPROVER, Role.RECOVERY_APPROVER, Role.ML_APPROVER})
SERVICE_ROLES = frozenset({Role.VIEWER, Role.RESPONDER, Role.AUDITOR})
