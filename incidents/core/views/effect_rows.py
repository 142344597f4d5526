"""A plan's effects as rows. A plan can have 15,000, so a run of one change to many targets is folded into one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from django.db.models import Count, Max, Min, Q, TextField
from django.db.models.functions import MD5, Cast
from msgspec import Struct, field

from approvals.models import Effect, Plan
from lineage.core.urns import name_of

NAMED = 2
MOST_LISTED = 25


class Row(Struct, kw_only=True):
    """Effects that differ only in their targets, from position `first` to `last`."""

    first: int
    last: int
    states: Counter[str] = field(default_factory=Counter)
    error: str = ""
    # The first few.
    effects: list[Effect] = []

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def unlisted(self) -> int:
        return self.size - len(self.effects)

    @property
    def first_unlisted(self) -> int:
        """Counted from 1."""
        return self.first + len(self.effects) + 1

    @property
    def named(self) -> str:
        first = ", ".join(name_of(effect.target) for effect in self.effects[:NAMED])
        return first if self.size <= NAMED else f"{first} and {self.size - NAMED:,} more"

    @property
    def tally(self) -> list[tuple[str, int]]:
        return sorted(self.states.items())


def effect_rows(plans: Sequence[Plan], most: int) -> dict[int, list[Row]]:
    """The first `most` rows of each plan, in two queries."""
    folds = _folds(plans)
    rows = {plan.pk: list(islice(_rows(plan, folds[plan.pk]), most)) for plan in plans}
    wanted = Q(pk=0)
    homes: dict[tuple[int, int], Row] = {}
    for plan_id, row in ((plan_id, row) for plan_id, its in rows.items() for row in its):
        listed = range(row.first, row.last + 1)[:MOST_LISTED]
        wanted |= Q(plan=plan_id, position__range=(listed[0], listed[-1]))
        homes |= {(plan_id, position): row for position in listed}
    for effect in Effect.objects.filter(wanted).select_related("run"):
        homes[effect.plan_id, effect.position].effects.append(effect)
    return rows


def _rows(plan: Plan, folds: dict[int, Row]) -> Iterator[Row]:
    position = 0
    while position < plan.effect_count:
        yield (row := folds.get(position) or Row(first=position, last=position))
        position = row.last + 1


def _folds(plans: Sequence[Plan]) -> dict[int, dict[int, Row]]:
    """By plan and first position. Like effects with others between them stay apart, so that the order shows."""
    effects = Effect.objects.filter(plan__in=plans).annotate(digest=MD5(Cast("content", TextField()))).order_by()
    groups = effects.values_list("plan_id", "type", "fallback", "digest", "state")
    alike: dict[tuple[int, str, bool, str], Row] = {}
    for plan_id, kind, fallback, digest, state, count, first, last, error in groups.annotate(
        Count("pk"), Min("position"), Max("position"), Max("error")
    ):
        row = alike.setdefault((plan_id, kind, fallback, digest), Row(first=first, last=last))
        row.first, row.last, row.error = min(row.first, first), max(row.last, last), row.error or error
        row.states[state] = count
    folds: dict[int, dict[int, Row]] = defaultdict(dict)
    for (plan_id, *_), row in alike.items():
        if row.size == row.states.total() > 1:
            folds[plan_id][row.first] = row
    return folds
