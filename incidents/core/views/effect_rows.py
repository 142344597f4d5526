"""A plan's effects as rows. A plan can have 15,000, so a run of one change to many targets is folded into one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from django.db.models import Count, Max, Min, Q, TextField
from django.db.models.functions import MD5, Cast
from msgspec import Struct, field

from approvals.models import Effect, Plan
from incidents.models.titles import display_name

MAX_NAMED_TARGETS = 2
MAX_LISTED_EFFECTS = 25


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
        first = ", ".join(display_name(effect.target) for effect in self.effects[:MAX_NAMED_TARGETS])
        return first if self.size <= MAX_NAMED_TARGETS else f"{first} and {self.size - MAX_NAMED_TARGETS:,} more"

    @property
    def tally(self) -> list[tuple[str, int]]:
        return sorted(self.states.items())


def effect_rows(plans: Sequence[Plan], max_rows: int) -> dict[int, list[Row]]:
    """The first `max_rows` rows of each plan, in two queries."""
    folds = _find_folds(plans)
    rows = {plan.pk: list(islice(_iter_rows(plan, folds[plan.pk]), max_rows)) for plan in plans}
    wanted = Q(pk=0)
    row_of_effect: dict[tuple[int, int], Row] = {}
    for plan_id, plan_rows in rows.items():
        for row in plan_rows:
            listed = range(row.first, row.last + 1)[:MAX_LISTED_EFFECTS]
            wanted |= Q(plan=plan_id, position__range=(listed[0], listed[-1]))
            row_of_effect |= {(plan_id, position): row for position in listed}
    for effect in Effect.objects.filter(wanted).select_related("run"):
        row_of_effect[effect.plan_id, effect.position].effects.append(effect)
    return rows


def _iter_rows(plan: Plan, folds: dict[int, Row]) -> Iterator[Row]:
    position = 0
    while position < plan.effect_count:
        row = folds.get(position) or Row(first=position, last=position)
        yield row
        position = row.last + 1


def _find_folds(plans: Sequence[Plan]) -> dict[int, dict[int, Row]]:
    """The rows of several effects, by plan and first position.

    Identical effects with others between them are not folded, so that the page shows the true order.
    """
    effects = Effect.objects.filter(plan__in=plans).annotate(digest=MD5(Cast("content", TextField()))).order_by()
    groups = effects.values_list("plan_id", "type", "fallback", "digest", "state")
    identical: dict[tuple[int, str, bool, str], Row] = {}
    totals = groups.annotate(Count("pk"), Min("position"), Max("position"), Max("error"))
    for plan_id, effect_type, fallback, digest, state, count, first, last, error in totals:
        row = identical.setdefault((plan_id, effect_type, fallback, digest), Row(first=first, last=last))
        row.first = min(row.first, first)
        row.last = max(row.last, last)
        row.error = row.error or error
        row.states[state] = count
    folds: dict[int, dict[int, Row]] = defaultdict(dict)
    for (plan_id, *_), row in identical.items():
        is_contiguous = row.size == row.states.total()
        if is_contiguous and row.size > 1:
            folds[plan_id][row.first] = row
    return folds
