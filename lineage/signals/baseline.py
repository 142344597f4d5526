"""A robust baseline for a series: medians and median spread, aware of trend and of the calendar.

Each point is compared with the good points before it. A bad point never joins the baseline, so a fault that lasts
stays a fault, and the point that ends it is recognised.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import pairwise
from math import expm1, inf
from statistics import median

import msgspec

from lineage.core.times import DAY, HOUR, weekday

RECENT = 5
# With less history than the policy asks for, only a change this many times larger counts.
CAUTION = 3
# The median absolute difference of neighbours, times this, estimates a standard deviation, with a tenth to spare.
SPREAD = 1.4826 / 2**0.5 * 1.1
# A shift that has outlasted what came before it this many times over, and this many points, is the new normal.
SETTLED_RATIO = 3
SETTLED_POINTS = 21

# A value that is this many times larger or smaller than usual is no evidence of health, however wide its band.
FAR = 1.5

Floor = Callable[[int, float], tuple[float, float]]


class Judged(msgspec.Struct, frozen=True, gc=False):
    times: Sequence[int]
    values: Sequence[float]
    expected: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    bad: Sequence[bool]

    def out_of_logs(self, values: Sequence[float]) -> "Judged":
        """For `values` that were judged by their log1p."""
        expected, low, high = ([expm1(min(one, 50)) for one in part] for part in (self.expected, self.low, self.high))
        return Judged(self.times, values, expected, low, high, self.bad)

    def ends_far_from_usual(self, below: float, above: float) -> bool:
        """Whether the newest value passed only because the band is wide. Changes within these two never count."""
        value = self.values[-1]
        usual = self.expected[-1]
        if self.bad[-1] or usual - below <= value <= usual + above:
            return False
        return abs(value - usual) > (1 - 1 / FAR) * max(abs(value), abs(usual))

    def calm_until(self, first_bad: int) -> int | None:
        """The last point before the values began to lean the way in which they then left the band."""
        leaning = (self.values[first_bad] - self.expected[first_bad]) or inf
        index = first_bad - 1
        while index > 0 and (self.values[index] - self.expected[index]) / leaning > 0.1:
            index -= 1
        return self.times[index] if index >= 0 else None


def judge(
    times: Sequence[int],
    values: Sequence[float],
    *,
    floor: Floor,
    spreads: float,
    trend: bool,
    known: Container[int] = (),
) -> Judged:
    """`floor` gives the least change downwards and upwards that counts, from a position and its expected value.

    `known` are the positions that fall in known incidents. They are judged, but never join the baseline.
    """
    count = len(values)
    middle = median(values)
    below, above = floor(count - 1, middle)
    if middle - below / 2 <= min(values) and max(values) <= middle + above / 2:
        return Judged(
            times, values, [middle] * count, [middle - below] * count, [middle + above] * count, [False] * count
        )

    slope = _slope(times, values) if trend else 0.0
    drift = [slope * (at - times[0]) for at in times]
    offsets = _calendar(times, [value - moved for value, moved in zip(values, drift, strict=True)], min(below, above))
    plain = [value - moved - offset for value, moved, offset in zip(values, drift, offsets, strict=True)]
    usable = [index for index in range(count) if index not in known] or range(count)
    reach = spreads * _spread([plain[index] for index in usable]) if len(usable) > 3 else 0.0
    # Growth comes in fits and starts.
    reach = max(reach, 3 * abs(drift[-1]) / count)

    seeds = usable[: min(RECENT, max(1, (count + 1) // 2))]
    good = [plain[index] for index in seeds]
    streak = 0
    expected = []
    low = []
    high = []
    bad = []
    last_drift = 0.0
    for index in range(count):
        level = median(good[-RECENT:]) + offsets[index]
        centre = level + drift[index]
        below, above = floor(index, centre)
        # Growth may pause without being a fault of this kind; a slot of the calendar seen rarely may be ordinary.
        plausible = (centre, level + last_drift, centre - offsets[index] * _is_tentative(times))
        expected.append(centre)
        low.append(min(plausible) - max(below, reach))
        high.append(max(plausible) + max(above, reach))
        bad.append(not low[-1] <= values[index] <= high[-1])
        streak = streak + 1 if bad[-1] and index not in known else 0
        if streak >= max(SETTLED_POINTS, SETTLED_RATIO * len(good)):
            good = list(plain[index - RECENT : index])
            streak = 0
            bad[-1] = False
        if not bad[-1]:
            last_drift = drift[index]
            if index > seeds[-1] and index not in known:
                good.append(plain[index])
    return Judged(times, values, expected, low, high, bad)


def gains_between(readings: Sequence[tuple[int, float]]) -> list[tuple[int, float]]:
    """What a figure gained by each time. A reading taken again the same day saw no load; one after a pause, several."""
    if len(readings) < 2:
        return []
    step = median(after[0] - before[0] for before, after in pairwise(readings))
    return [
        (at, value - earlier_value)
        for (earlier_at, earlier_value), (at, value) in pairwise(readings)
        if 0.75 * step <= at - earlier_at <= 1.5 * step
    ]


def _spread(values: Sequence[float]) -> float:
    """From neighbours' differences, which a lasting shift changes only once."""
    return SPREAD * median(abs(after - before) for before, after in pairwise(values))


def _slope(times: Sequence[int], values: Sequence[float]) -> float:
    """Zero unless nearly every step points the same way."""
    best = 0.0
    for lag in (1, min(7, len(values) // 4)):
        pairs = [(index - lag, index) for index in range(lag, len(values)) if times[index] > times[index - lag]]
        slopes = [(values[end] - values[start]) / (times[end] - times[start]) for start, end in pairs]
        if len(slopes) >= 4:
            slope = median(slopes)
            if sum(other * slope > 0 for other in slopes) >= 0.8 * len(slopes):
                best = slope
    return best


def _is_tentative(times: Sequence[int]) -> bool:
    return times[-1] - times[0] < 20 * DAY


def _calendar(times: Sequence[int], values: Sequence[float], floor: float) -> list[float]:
    """What each weekday (or hour, for a series sampled through the day) adds to the level around it."""
    count = len(values)
    if count < 8:
        return [0.0] * count
    step = median(after - before for before, after in pairwise(times))
    if step >= 3 * DAY:
        return [0.0] * count
    hourly = step < DAY // 2
    slots = [(weekday(at) > 4, at % DAY // HOUR) if hourly else weekday(at) for at in times]
    width = min(count, int(7 * DAY / max(step, HOUR)) | 1)
    departures = defaultdict(list)
    for index, slot in enumerate(slots):
        start = min(max(0, index - width // 2), count - width)
        departures[slot].append(values[index] - median(values[start : start + width]))
    offsets = {}
    for slot, seen in departures.items():
        # The newest sample may be the fault under investigation, so it has a vote only among three or more.
        offset = median(seen) if len(seen) > 2 else seen[0] if len(seen) == 2 else 0.0
        agreeing = sum(abs(other - offset) <= abs(offset) / 2 for other in seen)
        # Nor does it make a pattern of an earlier outage: most of the weeks before must lean that way by themselves.
        leaning = sum(other * offset > offset**2 / 4 for other in seen[:-1])
        if abs(offset) > floor / 3 and (len(seen) == 2 or agreeing >= 0.6 * len(seen)) and 2 * leaning > len(seen) - 1:
            offsets[slot] = offset
    return [offsets.get(slot, 0.0) for slot in slots]
