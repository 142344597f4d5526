"""One category column of a source, and what its values are like."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from lineage.investigation.days import Series
from lineage.investigation.sources.categories import Category
from lineage.investigation.sources.figures import Figures
from lineage.investigation.statistics import jumps
from lineage.investigation.steps import Use
from lineage.investigation.wording import listed

STATE_COLUMN = re.compile(r"status|state$|stage|phase|outcome|^is_|^has_")
# Rows pass through such a state, so only the newest days have it.
FIRST_STATES = re.compile(
    r"pending\w*|placed|new|open(ed)?|created|processing|scheduled|booked|submitted|queued|draft|awaiting\w*|unpaid|"
    r"in_progress|requested|initiated|ordered|received|issued|sent|running|started|waiting|trial(ing)?"
)
LEAST_NEW_SHARE = 0.02


@dataclass(frozen=True)
class Column:
    figures: Figures
    name: str
    values: Sequence[Category]

    @cached_property
    def totals(self) -> Series:
        return {day: rows for day, rows in self.figures.rows.items() if day >= 0}

    @property
    def literals(self) -> set[str]:
        source = self.figures.source
        return source.case.read_set.literals.get(Use(source.step, self.name), set())

    def compared_in(self, values: Iterable[str | None]) -> tuple[str, ...]:
        """The models whose SQL names one of these values; failing that, all that compare the column."""
        source = self.figures.source
        models = source.case.read_set.compared_in.get(Use(source.step, self.name), {})
        wanted = set(values)
        return tuple(model for model, named in models.items() if named & wanted) or tuple(models)

    def share(self, value: Category, days: Sequence[int]) -> float:
        return sum(value.rows.get(day, 0) for day in days) / max(sum(self.totals.get(day, 0) for day in days), 1)

    def loss(self, value: Category, days: Sequence[int]) -> float:
        """The share of these days' rows that it would usually have, and lacks."""
        return self.share(value, [day for day in self.totals if day not in days]) - self.share(value, days)


def is_passing_state(column: Column, value: Category, days: Sequence[int]) -> bool:
    """Young rows have it, and lose it as they age."""
    if max(value.rows) < max(column.totals) - 1:
        return False
    if value.name is not None and FIRST_STATES.fullmatch(value.name.lower().replace(" ", "_")):
        return bool(STATE_COLUMN.search(column.name)) and twin_of(column, value, days) is None
    own = jumps(value.rows, column.totals, least=LEAST_NEW_SHARE, since=0)
    return bool(own) and own[-1].is_ramp


def twin_of(column: Column, value: Category, days: Sequence[int]) -> Category | None:
    """An older value that is spelt much the same, and that lost rows."""
    if value.name is None:
        return None
    older = [
        other for other in column.values if other.name and min(other.rows) < days[0] and column.loss(other, days) > 0
    ]
    alike = [other for other in older if likeness(value.name, other.name or "") >= 0.8]
    return max(alike, key=lambda other: likeness(value.name or "", other.name or ""), default=None)


def likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.strip().casefold(), other.strip().casefold()).ratio()


def spoken_values(values: Sequence[Category]) -> str:
    named = [value.spoken for value in values if value.name is not None]
    return listed(named) if named else "its values are not named here"
