from typing import Any

from django.core.management import CommandParser

from approvals.management.operator import OPERATOR, OperatorCommand, read_password
from approvals.models import User
from approvals.oidc.accounts import link, unlink
from approvals.people import create_user, find_user, set_active, set_password
from approvals.roles import Role


class Command(OperatorCommand):
    help = "Manage accounts. A password is read from the terminal or from standard input."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="Show each account and its roles.")
        add = verbs.add_parser("add", help="Create an account.")
        add.add_argument("name")
        add.add_argument("--role", action="append", default=[], choices=[role.value for role in Role])
        add.add_argument("--email", default="")
        add.add_argument("--no-password", action="store_true", help="For an account that only uses tokens.")
        verbs.add_parser("password", help="Set a new password.").add_argument("name")
        verbs.add_parser("deactivate", help="Shut an account out and revoke its tokens.").add_argument("name")
        verbs.add_parser("activate", help="Let an account back in.").add_argument("name")
        linking = verbs.add_parser("link", help="Let a subject of the single sign-on provider sign in to an account.")
        linking.add_argument("name")
        linking.add_argument("subject")
        verbs.add_parser("unlink", help="Undo that, and revoke the roles that groups gave.").add_argument("name")

    def handle(self, *args: Any, verb: str, **options: Any) -> str:
        if verb == "list":
            return "\n".join(map(summary, User.objects.prefetch_related("grants").order_by("username")))
        if verb == "add":
            password = None if options["no_password"] else read_password()
            roles = map(Role, options["role"])
            return summary(create_user(OPERATOR, options["name"], password, roles=roles, email=options["email"]))
        user = find_user(options["name"])
        if verb == "password":
            set_password(OPERATOR, user, read_password())
        elif verb == "link":
            link(OPERATOR, user, options["subject"])
        elif verb == "unlink":
            unlink(OPERATOR, user)
        else:
            set_active(OPERATOR, user, active=verb == "activate")
        return summary(user)


def summary(user: User) -> str:
    roles = ", ".join(sorted(user.roles)) or "no roles"
    status = "" if user.is_active else " (deactivated)"
    return f"{user.username}: {roles}{status}"
