"""Who is asking, and what they may do."""

from collections.abc import Iterable

import msgspec

from evaluation.sandbox.errors import Forbidden
from evaluation.sandbox.model.release import SYSTEM_ACTOR

# The privileges that a test can withhold, by a short name.
VIEW_PRIVILEGES = {
    "profiles": "VIEW_DATASET_PROFILE",
    "operations": "VIEW_DATASET_OPERATIONS",
    "usage": "VIEW_DATASET_USAGE",
}
READ_PRIVILEGES = ("VIEW_ENTITY_PAGE", "GET_ENTITY_PRIVILEGE", "GET_TIMESERIES_ASPECT_PRIVILEGE")
WRITE_PRIVILEGES = ("EDIT_ENTITY", "EDIT_ENTITY_TAGS", "EDIT_ENTITY_INCIDENTS", "MANAGE_TAGS", "MANAGE_DOCUMENTS")


class Caller(msgspec.Struct, frozen=True):
    actor: str = SYSTEM_ACTOR
    can_write: bool = True
    withheld: frozenset[str] = frozenset()
    unreadable: frozenset[str] = frozenset()
    # False when this request's writes are to be acknowledged and thrown away.
    keeps_writes: bool = True

    def can_view(self, what: str) -> bool:
        return what not in self.withheld

    def privileges(self) -> list[str]:
        views = [privilege for what, privilege in VIEW_PRIVILEGES.items() if self.can_view(what)]
        return [*READ_PRIVILEGES, *views, *(WRITE_PRIVILEGES if self.can_write else ())]

    def require_read(self, urns: Iterable[str]) -> None:
        """One entity that may not be read refuses the whole batch."""
        if not self.unreadable.isdisjoint(urns):
            raise Forbidden(f"{self.actor} is unauthorized to READ  entities.")

    def require_write(self) -> None:
        if not self.can_write:
            raise Forbidden(f"{self.actor} is unauthorized to modify entities.")
