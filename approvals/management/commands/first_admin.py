from typing import Any

from approvals.management.operator import OperatorCommand
from approvals.welcome import create_link


class Command(OperatorCommand):
    help = "Print a one-time link that creates an admin. Prints nothing while there is an active admin."

    def handle(self, *args: Any, **options: Any) -> str | None:
        return create_link()
