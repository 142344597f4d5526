"""How far each of a table's measures is from what it should be, and which is the worst."""

from collections.abc import Sequence
from dataclasses import dataclass

from lineage.investigation.series.days import Series, real_days
from lineage.investigation.series.measures import Measure

# Measures are listed with the most meaningful first. A later one is named only if it is this many times further off.
CLEARLY_WORSE_RATIO = 1.25
# Days that are too high cancel those that are too low. If less than this share is left, one direction is reported.
MIN_NET_SHARE = 0.5


@dataclass(frozen=True)
class Shortfall:
    """A measure over the days on which it is wrong."""

    measure: Measure
    # Empty if the figures are of the whole table.
    days: list[int]
    observed: float
    without: float
    # It is positive on some days and negative on others, like a week-on-week change, so a percentage of it says little.
    is_signed: bool

    @property
    def share(self) -> float:
        return abs(self.observed - self.without) / abs(self.without) if self.without else 1.0


def shortfall_of(measure: Measure, stored: Series, delta: Series, today: int) -> Shortfall | None:
    """`delta` is what the stored days would gain without the fault."""
    corrected = {day: stored.get(day, 0.0) + delta.get(day, 0.0) for day in {*stored, *delta}}
    wrong_days = _days_to_report(delta, today)
    # If none of the examined days is wrong, the figures are those of the whole table.
    days = wrong_days or sorted(corrected)
    observed = measure.over(stored, days)
    without = measure.over(corrected, days)
    if observed == without:
        return None
    unaffected = [value for day, value in corrected.items() if day not in delta] or list(corrected.values())
    return Shortfall(measure, wrong_days, observed, without, is_signed=min(unaffected) < 0 < max(unaffected))


def _days_to_report(delta: Series, today: int) -> list[int]:
    # Today is incomplete, so it counts only if no other day is wrong.
    days = [day for day in real_days(delta) if day < today] or real_days(delta)
    changes = [delta[day] for day in days]
    if abs(sum(changes)) >= MIN_NET_SHARE * sum(map(abs, changes)):
        return days
    largest = max(changes, key=abs)
    return [day for day in days if delta[day] * largest > 0]


def worst_of(shortfalls: Sequence[Shortfall]) -> Shortfall:
    candidates = [shortfall for shortfall in shortfalls if not shortfall.is_signed] or shortfalls
    largest = max(shortfall.share for shortfall in candidates)
    return next(shortfall for shortfall in candidates if shortfall.share * CLEARLY_WORSE_RATIO >= largest)
