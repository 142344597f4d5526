"""One account for each role, named for it."""

import secrets
from typing import Any

from approvals import audit
from approvals.actors import Actor, Channel
from approvals.models import User
from approvals.people import create_user, set_password
from approvals.roles import APPROVER_ROLES, Role, Scope
from approvals.tokens import DEFAULT_SCOPES, create_personal_token, create_service_token

OPERATOR = Actor.system(Channel.CLI)


@audit.atomic()
def create_people() -> dict[str, Any]:
    """The secrets, which the database keeps only as hashes."""
    users = {}
    for role in Role:
        approves, password = role in APPROVER_ROLES, secrets.token_urlsafe(12)
        # The account is there already if an earlier start was killed before it had saved the secrets.
        if user := User.objects.filter(username=role).first():
            set_password(OPERATOR, user, password)
        else:
            user = create_user(OPERATOR, role, password, roles=[role, Role.RESPONDER] if approves else [role])
        scopes = [*DEFAULT_SCOPES, Scope.APPROVE] if approves else DEFAULT_SCOPES
        token = create_personal_token(OPERATOR, user, "demo", scopes=scopes, lifetime=None)[1]
        users[role.value] = {"password": password, "token": token}
    return {"users": users, "service_token": create_service_token(OPERATOR, "demo", lifetime=None)[1]}
