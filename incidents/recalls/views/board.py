"""A recall's holds, counted by owner."""

from collections import Counter

from django.db.models import Count, Q
from msgspec import Struct

from incidents.diagnosis.views.findings import TruncatedList, truncate_list
from incidents.models import HoldState, Recall
from incidents.recalls.views.hold_lists import NO_OWNER


class OwnerCount(Struct, frozen=True):
    owner: str
    held: int
    total: int

    @property
    def released(self) -> int:
        return self.total - self.held


def board(recall: Recall) -> TruncatedList[OwnerCount]:
    """Whoever has the most left to do comes first. An asset with several owners counts for each."""
    held: Counter[str] = Counter()
    total: Counter[str] = Counter()
    groups = recall.holds.order_by().values_list("owners")
    for owners, active, count in groups.annotate(active=Count("pk", Q(state=HoldState.ACTIVE)), count=Count("pk")):
        held.update(dict.fromkeys(owners or [NO_OWNER], active))
        total.update(dict.fromkeys(owners or [NO_OWNER], count))
    most_held_first = sorted(total, key=lambda owner: (-held[owner], owner))
    return truncate_list([OwnerCount(owner, held[owner], total[owner]) for owner in most_held_first])
