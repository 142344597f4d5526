from datetime import timedelta
from typing import Any

from django.core.management import CommandParser

from approvals.errors import Invalid
from approvals.management.operator import OPERATOR, OperatorCommand
from approvals.models import Token
from approvals.people import find_user
from approvals.roles import SERVICE_ROLES, Role, Scope
from approvals.tokens import (
    DEFAULT_LIFETIME,
    DEFAULT_SCOPES,
    MAX_LIFETIME,
    create_personal_token,
    create_service_token,
    revoke_token,
)


class Command(OperatorCommand):
    help = "Manage API tokens. `create` prints the secret alone, and only this once."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="Show each token, without its secret.")
        verbs.add_parser("revoke", help="Revoke a token for good.").add_argument("id", type=int)
        create = verbs.add_parser("create", help="Create a personal token, or without --user a service token.")
        create.add_argument("name")
        create.add_argument("--scope", action="append", choices=[scope.value for scope in Scope])
        owner = create.add_mutually_exclusive_group()
        owner.add_argument("--user")
        owner.add_argument("--role", action="append", choices=sorted(role.value for role in SERVICE_ROLES))
        lifetime = create.add_mutually_exclusive_group()
        lifetime.add_argument("--days", type=int, default=DEFAULT_LIFETIME.days)
        lifetime.add_argument("--no-expiry", action="store_true")

    def handle(self, *args: Any, verb: str, **options: Any) -> str:
        if verb == "list":
            return "\n".join(map(summary, Token.objects.select_related("user").order_by("pk")))
        if verb == "revoke":
            return summary(revoke_token(OPERATOR, options["id"]))
        return self._create(options)

    def _create(self, options: dict[str, Any]) -> str:
        """Returns the secret."""
        if not 0 < options["days"] <= MAX_LIFETIME.days:
            raise Invalid(f"--days must be between 1 and {MAX_LIFETIME.days}.")
        lifetime = None if options["no_expiry"] else timedelta(days=options["days"])
        name = options["name"]
        scopes = [Scope(scope) for scope in options["scope"] or DEFAULT_SCOPES]
        if options["user"] is not None:
            user = find_user(options["user"])
            return create_personal_token(OPERATOR, user, name, scopes=scopes, lifetime=lifetime)[1]
        roles = [Role(role) for role in options["role"] or [Role.RESPONDER]]
        return create_service_token(OPERATOR, name, roles=roles, scopes=scopes, lifetime=lifetime)[1]


def summary(token: Token) -> str:
    owner = token.user.username if token.user else f"service: {', '.join(token.roles)}"
    expiry = f"expires {token.expires_at:%Y-%m-%d}" if token.expires_at else "no expiry"
    return "\t".join([str(token.pk), str(token), owner, ",".join(token.scopes), token.state, expiry])
