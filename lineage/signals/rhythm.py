"""When a table's next update falls due, going by its own history.

The wait after an update is looked up at the same moment of the other weeks. That covers weekday feeds, office hours
and several loads a day, in any time zone, without a model of each.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high, median_low

from lineage.core.times import DAY, HOUR, MINUTE, WEEK, weekday

# Statements this close together are one load.
LOAD_WINDOW = 15 * MINUTE
# A rhythm must predict this share of its own gaps to within a quarter.
MIN_FIT = 0.7


class Rhythm:
    """With `steady`, each load is due that long after the one before, whatever the day or hour."""

    def __init__(self, loads: Sequence[int], *, steady: int | None = None) -> None:
        self.loads = loads
        self._gaps = [after - before for before, after in pairwise(loads)]
        self.period = median_low(self._gaps)
        self._steady = steady
        self.dues = [self._due(load) for load in loads]
        errors = [after - due for due, after in zip(self.dues, loads[1:], strict=False)]
        near = [abs(error) for error, gap in zip(errors, self._gaps, strict=True) if abs(error) <= (gap - error) / 4]
        self.fit = len(near) / len(errors)
        # How late it runs on an ordinary bad day.
        self.jitter = sorted(near)[int(len(near) * 0.9)] if near and steady is None else 0

    def _due(self, load: int) -> int:
        """When the load after this one is due."""
        if self._steady is not None:
            return load + self._steady
        due = load + self._usual_wait(load)
        if self.loads[-1] - self.loads[0] < WEEK - DAY and self.period <= DAY + HOUR:
            # The history is too short to tell whether it loads at weekends.
            load_weekdays = {weekday(other) for other in self.loads}
            while weekday(due) > 4 and weekday(due) not in load_weekdays:
                due += DAY
        return due

    def _usual_wait(self, load: int) -> int:
        is_monthly = 27 * DAY <= self.period <= 31 * DAY
        if is_monthly:
            return 31 * DAY
        if self.period >= 6 * DAY:
            return self.period
        waits = self._waits(load, WEEK) or self._waits(load, DAY)
        wait = median_high(waits) if len(waits) > 2 else min(waits, default=self.period)
        return max(wait, self.period)

    def _waits(self, load: int, cycle: int) -> list[int]:
        """How long the wait was after the same moment in each other cycle."""
        first = self.loads[0]
        last = self.loads[-1]
        slack = self.period // 2
        waits = []
        for shift in range(max(-8, -((load - first + slack) // cycle)), min(8, (last - load) // cycle) + 1):
            then = load + shift * cycle
            following = bisect_left(self.loads, then + slack)
            if shift and following < len(self.loads):
                waits.append(self.loads[following] - then)
        return waits


def find_rhythm(times: Sequence[int], min_updates: int) -> Rhythm | None:
    """None when the updates are too few or too irregular for lateness to mean anything."""
    loads = _group_into_loads(times)
    if len(loads) < min_updates or loads[-1] - loads[0] < DAY // 2:
        return None
    rhythm = Rhythm(loads)
    if rhythm.fit >= MIN_FIT:
        return rhythm
    # A table written at random moments all day has no schedule, but it has a longest pause.
    longest = max(after - before for before, after in pairwise(loads))
    if len(loads) >= 20 and rhythm.period < DAY // 2 and longest < 4 * DAY:
        return Rhythm(loads, steady=max(2 * longest, DAY))
    return None


def _group_into_loads(times: Sequence[int]) -> list[int]:
    loads: list[int] = []
    began = 0
    for at in times:
        if loads and at - began < LOAD_WINDOW:
            loads[-1] = at
        else:
            loads.append(at)
            began = at
    return loads
