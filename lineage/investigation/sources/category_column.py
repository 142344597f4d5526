"""One category column of a source, and what its values are like."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from lineage.investigation.model_sql.steps import Use
from lineage.investigation.series.days import Series
from lineage.investigation.series.statistics import find_jumps
from lineage.investigation.sources.categories import Category, values_before
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.source import Source
from lineage.investigation.wording import format_list

STATE_COLUMN = re.compile(r"status|state$|stage|phase|outcome|^is_|^has_")
# Rows pass through such a state, so only the newest days have it.
FIRST_STATES = re.compile(
    r"pending\w*|placed|new|open(ed)?|created|processing|scheduled|booked|submitted|queued|draft|awaiting\w*|unpaid|"
    r"in_progress|requested|initiated|ordered|received|issued|sent|running|started|waiting|trial(ing)?"
)
NEGATION = re.compile(r"^(un|in|im|dis|de|not|non|no|re|pre)[-_ ]?")
MIN_NEW_SHARE = 0.02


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

    def share(self, value: Category, days: Sequence[int]) -> float:
        return sum(value.rows.get(day, 0) for day in days) / max(sum(self.totals.get(day, 0) for day in days), 1)

    def has_any_of(self, values: Sequence[Category]) -> str:
        """A condition on the rows with these values."""
        return f"{self.figures.source.sql(self.name)} IN ({', '.join(value.sql for value in values)})"

    def lasting_test(self, values: Sequence[Category], first_bad_day: int) -> str:
        """A condition on the rows with these values that still picks them once the bad days are reloaded."""
        source = self.figures.source
        name = source.sql(self.name)
        earlier = [value for value in self.values if min(value.rows) < first_bad_day]
        if any(value.name is None and value not in earlier for value in values):
            return f"{name} NOT IN ({values_before(source, self.name, first_bad_day)})"
        places = {value: place for place, value in enumerate(earlier, start=1)}
        wanted = [value.sql_by_place(places.get(value, 0), until=first_bad_day) for value in values]
        return f"{name} IN ({', '.join(wanted)})"

    def loss(self, value: Category, days: Sequence[int]) -> float:
        """How far the value's share of the rows on these days is below its share on the other days."""
        return self.share(value, [day for day in self.totals if day not in days]) - self.share(value, days)


def rows_by_day(values: Sequence[Category], days: Sequence[int]) -> Series:
    """The rows that have any of these values."""
    return {day: sum(value.rows.get(day, 0) for value in values) for day in days}


def models_comparing(source: Source, column: str, values: Iterable[str | None]) -> tuple[str, ...]:
    """The models whose SQL names one of these values; failing that, all that compare the column."""
    models = source.case.read_set.compared_in.get(Use(source.step, column), {})
    wanted = set(values)
    return tuple(model for model, named in models.items() if named & wanted) or tuple(models)


def is_passing_state(column: Column, value: Category, days: Sequence[int]) -> bool:
    """Whether new rows have the value and lose it as they age, as with the status 'pending'."""
    if max(value.rows) < max(column.totals) - 1:
        return False
    # Too few rows have it for it to be named, and all of them are of today.
    if value.name is None and min(value.rows) >= column.figures.source.case.period.today:
        return bool(STATE_COLUMN.search(column.name))
    if value.name is not None and FIRST_STATES.fullmatch(value.name.lower().replace(" ", "_")):
        return bool(STATE_COLUMN.search(column.name)) and find_old_spelling(column, value, days) is None
    own = find_jumps(value.rows, column.totals, least=MIN_NEW_SHARE, since=0)
    return bool(own) and own[-1].is_ramp


def find_old_spelling(column: Column, value: Category, days: Sequence[int]) -> Category | None:
    """An older value that is spelt much the same, and that lost rows."""
    if value.name is None:
        return None
    likenesses = {}
    for other in column.values:
        if other.name and min(other.rows) < days[0] and column.loss(other, days) > 0:
            likenesses[other] = likeness(value.name, other.name)
    alike = [other for other in likenesses if likenesses[other] >= 0.8]
    return max(alike, key=lambda other: likenesses[other], default=None)


def likeness(first: str, second: str) -> float:
    """From 0 to 1. 'inactive' is no spelling of 'active', nor 'tier_2' of 'tier_1'."""
    first = first.strip().casefold()
    second = second.strip().casefold()
    is_opposite = NEGATION.sub("", first) == second != first or NEGATION.sub("", second) == first != second
    numbers = [[int(digits) for digits in re.findall(r"\d+", text)] for text in (first, second)]
    if is_opposite or (all(numbers) and numbers[0] != numbers[1]):
        return 0.0
    return SequenceMatcher(None, first, second).ratio()


def is_respelling(new: str, old: str, *, is_gone: bool) -> bool:
    """Much the same letters, or one is the start of the other, as 'res' is of 'residential'.

    While the old value is still in use, 'paid_late' is more likely a kind of its own.
    """
    short, long = sorted((re.sub("[-_ ]", "", text.casefold()) for text in (new, old)), key=len)
    ending = long.removeprefix(short)
    is_longer = len(short) >= 3 and ending != long and (is_gone or ending in ("", "s", "d", "ed"))
    return likeness(new, old) >= (0.85 if is_gone else 0.95) or (is_longer and likeness(new, old) > 0)


def spoken_values(values: Sequence[Category]) -> str:
    named = [value.spoken for value in values if value.name is not None]
    return format_list(named) if named else "its values are not named here"
