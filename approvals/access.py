"""The one check that services start with."""

from collections.abc import Collection

from approvals import audit
from approvals.actors import Actor
from approvals.errors import Forbidden, NotSignedIn, Refusal
from approvals.roles import ANY_ROLE, Role, Scope


def why_not(actor: Actor, roles: Role | Collection[Role], scope: Scope = Scope.WRITE) -> Refusal | None:
    """What `require` would raise, without a query or an audit entry. Any one of `roles` is enough."""
    accepted_roles = frozenset([roles] if isinstance(roles, Role) else roles)
    if actor.is_system:
        return None
    if not actor.signed_in:
        return NotSignedIn("Sign in, or send a valid token.")
    if accepted_roles.isdisjoint(actor.roles):
        if accepted_roles == ANY_ROLE:
            return Forbidden("You have no role yet. Ask an admin for one.")
        return Forbidden(f"This needs the {' or '.join(sorted(accepted_roles))} role.")
    if not actor.has_scope(scope):
        return Forbidden(f"This token lacks the {scope} scope.")
    return None


def require(
    actor: Actor,
    roles: Role | Collection[Role],
    action: str,
    subject: str,
    *,
    topic: str = "",
    scope: Scope = Scope.WRITE,
) -> None:
    """Pass if the actor holds one of `roles` at this moment. Otherwise audit the refusal and raise it."""
    # Checked on success too, so that a caller in the wrong kind of transaction fails at once, not at its first refusal.
    audit.check_transaction()
    if error := why_not(actor.refreshed(), roles, scope):
        raise audit.refuse(actor, action, subject, error, topic=topic)
