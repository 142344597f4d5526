"""What the operator's commands share."""

import getpass
import sys
from typing import Any

from django.core.management import BaseCommand, CommandError

from approvals.actors import Actor, Channel
from approvals.errors import Invalid, Refusal
from approvals.signing import KeyMissing

# Whoever runs these has the database and the keys, so there is no role left to check.
OPERATOR = Actor.system(Channel.CLI)


class OperatorCommand(BaseCommand):
    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except (Refusal, KeyMissing) as error:
            raise CommandError(str(error), returncode=2) from error


def read_password() -> str:
    """From the terminal or standard input. As an argument, other users of the machine could read it."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass("Password: ")
    if password != getpass.getpass("Again: "):
        raise Invalid("The passwords differ.")
    return password
