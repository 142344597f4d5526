from typing import Any

from django.core.management import CommandParser

from approvals.management.commands.user import summary
from approvals.management.operator import OPERATOR, OperatorCommand
from approvals.people import find_user, grant_role, revoke_role
from approvals.roles import Role


class Command(OperatorCommand):
    help = "Grant or revoke roles."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("verb", choices=["grant", "revoke"])
        parser.add_argument("name")
        parser.add_argument("roles", nargs="+", choices=[role.value for role in Role])

    def handle(self, *args: Any, **options: Any) -> str:
        user = find_user(options["name"])
        change = grant_role if options["verb"] == "grant" else revoke_role
        for role in options["roles"]:
            change(OPERATOR, user, Role(role))
        return summary(user)
