"""Judges each day against the table's other days. Every bound allows for the size of the sample."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import exp, log, sqrt
from statistics import fmean, median, pstdev

from lineage.investigation.series.days import Series, runs_of, same_weekdays

MIN_DAYS = 8
# A median absolute deviation times this is a standard deviation.
MAD_TO_SIGMA = 1.4826
MIN_SPREAD = 0.03
# In standard deviations: a day that stands out, and a stretch of days that cannot be chance.
ODD_SIGMAS = 2.5
SURE_SIGMAS = 5.5
MIN_ROWS = 8
MAX_STEP_DAYS = 21


@dataclass(frozen=True)
class Usual:
    """The value that the trend and the weekday predict for each day."""

    expected: Series
    # The standard deviation of a day from its expected value, as a logarithm.
    spread: float
    # The values are counts, which vary relatively more when they are small.
    are_counts: bool

    def ratio(self, days: Sequence[int], values: Mapping[int, float]) -> float:
        expected = sum(self.expected[day] for day in days)
        seen = sum(values.get(day, 0.0) for day in days)
        if expected > 0:
            return seen / expected
        return max(seen, 1.0) if self.are_counts else 1.0

    def surprise(self, days: Sequence[int], values: Mapping[int, float]) -> float:
        """How many standard deviations these days together are above what was expected."""
        expected = sum(self.expected[day] for day in days)
        seen = sum(values.get(day, 0.0) for day in days)
        # The error of the expectation itself does not shrink as days are added.
        variance = self.spread**2 * (0.85 / len(days) + 0.15)
        if not self.are_counts:
            # A total of few rows, as on a quiet weekday, varies more.
            quietness = max(median(self.expected.values()) * len(days) / expected, 1.0)
            return log(max(seen, expected / 1000) / expected) / sqrt(variance * quietness)
        chance = 1.3 / max(sqrt(expected * max(seen, expected / 6)), 0.5)
        return log((max(seen, 0) + 0.5) / (expected + 0.5)) / sqrt(variance + chance)


def fit_usual(values: Mapping[int, float], wanted: Collection[int], *, are_counts: bool) -> Usual | None:
    """Predicts the given days and the `wanted` ones. None if there are too few values.

    It fits twice, the second time without the outliers, so that a long fault is not mistaken for a trend.
    """
    if len(values) < MIN_DAYS:
        return None
    offset = 0.5 if are_counts else 0.0
    logs = {day: log(value + offset) for day, value in values.items()}
    typical = _without_outliers(logs, _fit(logs, logs, _rough_trend(logs)), are_counts)
    fitted = _fit(typical, {*wanted, *logs}, _trend(typical))
    expected = {day: max(exp(value) - offset, 0.0) for day, value in fitted.items()}
    spread = _cautious_spread(logs, typical, fitted)
    if are_counts:
        # `surprise` adds the sampling noise of a count for each day, so it is taken out here.
        noise = median(1 / max(expected[day], 0.5) for day in typical)
        spread = sqrt(max(spread**2 - noise, 0.0))
    return Usual(expected, max(spread, MIN_SPREAD), are_counts)


def _cautious_spread(logs: Series, typical: Series, fitted: Series) -> float:
    """The largest of three estimates, because leaving out the outliers makes the rest look steadier than it is."""
    residuals = [typical[day] - fitted[day] for day in typical]
    root_mean_square = sqrt(fmean(residual**2 for residual in residuals))
    with_outliers = _spread([logs[day] - fitted[day] for day in logs])
    return max(1.1 * _spread(residuals), 0.9 * root_mean_square, 0.85 * with_outliers)


def _without_outliers(logs: Series, fitted: Series, are_counts: bool) -> Series:
    spread = max(_spread([logs[day] - fitted[day] for day in logs]), MIN_SPREAD)

    def is_typical(day: int) -> bool:
        noise = exp(-fitted[day]) if are_counts else 0.0
        return abs(logs[day] - fitted[day]) <= ODD_SIGMAS * sqrt(spread**2 + noise)

    typical: Series = {}
    for weekday in range(7):
        days = [day for day in logs if day % 7 == weekday]
        kept = list(filter(is_typical, days))
        # A quiet weekday varies more than the others, and must keep enough days to still be known as quiet.
        if len(kept) < min(3, len(days) - 1):
            kept = days
        typical.update({day: logs[day] for day in kept})
    return typical if len(typical) >= MIN_DAYS else logs


def _rough_trend(logs: Series) -> float:
    """Growth per day, from each day's change since the week before."""
    slopes = [(logs[day] - logs[day - 7]) / 7 for day in logs if day - 7 in logs]
    return median(slopes) if len(slopes) >= 14 else 0.0


def _trend(logs: Series) -> float:
    """Growth per day. A trend that chance could explain is shrunk, because it is extrapolated to the newest days."""
    days = sorted(logs)
    same_weekday = [(first, second) for first, second in combinations(days, 2) if (second - first) % 7 == 0]
    slopes = [(logs[second] - logs[first]) / (second - first) for first, second in same_weekday]
    if len(slopes) < 14 or not median(slopes):
        return 0.0
    slope = median(slopes)
    fitted = _fit(logs, days, slope)
    error = _spread([logs[day] - fitted[day] for day in days]) / (pstdev(days) * sqrt(len(days)))
    return slope * max(1 - (1.5 * error / slope) ** 2, 0.0)


def usual_before_any_step(counts: Mapping[int, float], wanted: Collection[int]) -> Usual | None:
    """Like `usual_of`. If the newest days all jumped to another level, they are left out, and not taken for a trend."""
    usual = fit_usual(counts, wanted, are_counts=True)
    days = sorted(counts)
    clearest = SURE_SIGMAS
    for length in range(3, min(MAX_STEP_DAYS, len(days) - 2 * MIN_DAYS)):
        newest = days[-length:]
        earlier = fit_usual({day: counts[day] for day in days[:-length]}, wanted, are_counts=True)
        assert earlier is not None
        surprise = abs(earlier.surprise(newest, counts))
        if surprise > clearest and _is_step(counts, newest, earlier):
            usual = earlier
            clearest = surprise
    return usual


def _is_step(counts: Mapping[int, float], newest: Sequence[int], earlier: Usual) -> bool:
    # A step moves its first days as far as the rest, while a season sets in gradually.
    if earlier.surprise(newest[:2], counts) / earlier.surprise(newest, counts) <= 0.45:
        return False
    # A trend fitted to few days can be wrong, so the change must also show against the week before the step.
    week_before = []
    for day in newest:
        weeks_back = 1 + (day - newest[0]) // 7
        week_before.append(counts.get(day - 7 * weeks_back, earlier.expected[day]))
    against_week_before = log((sum(counts[day] for day in newest) + 0.5) / (sum(week_before) + 0.5))
    against_trend = log(max(earlier.ratio(newest, counts), 0.01))
    return against_week_before / against_trend > 0.7


def _fit(logs: Mapping[int, float], wanted: Collection[int], slope: float) -> Series:
    """Predicts each day from the other days only: those of its weekday, if there are any."""
    detrended = {day: value - slope * day for day, value in logs.items()}
    days = sorted(detrended)
    fitted = {}
    for day in wanted:
        peers = [detrended[other] for other in same_weekdays(day, days) if other in detrended]
        peers = peers or [value for other, value in detrended.items() if other != day]
        fitted[day] = median(peers) + slope * day
    return fitted


def _spread(residuals: Sequence[float]) -> float:
    return MAD_TO_SIGMA * median(abs(residual) for residual in residuals)


def quantile(values: Collection[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1) + 0.5)]


@dataclass(frozen=True)
class Jump:
    """Days on which a share of the rows, such as the nulls, is well above its usual level."""

    days: list[int]
    usual: float
    share: float
    # The rows beyond the usual share, and for each day what share of its rows they are.
    extra_rows: float
    excess: Series
    # It lasts to the newest day that has rows.
    is_current: bool

    @property
    def extra_share(self) -> float:
        """The extra rows, as a share of those that are usually unaffected."""
        return (self.share - self.usual) / max(1 - self.usual, 0.01)

    @property
    def is_ramp(self) -> bool:
        return self.is_current and is_ramp([self.excess[day] for day in self.days])


def find_jumps(hits: Mapping[int, float], totals: Mapping[int, float], *, least: float, since: int) -> list[Jump]:
    """The runs of days, from `since` on, on which `hits / totals` is at least `least` above its usual level."""
    shares = {day: hits.get(day, 0.0) / total for day, total in totals.items() if day >= 0 and total > 0}
    if len(shares) < MIN_DAYS or max(shares.values()) - min(shares.values()) < least:
        return []
    return JumpFinder(hits, totals, shares, least).find(since)


class JumpFinder:
    def __init__(self, hits: Mapping[int, float], totals: Mapping[int, float], shares: Series, min_rise: float) -> None:
        self.hits = hits
        self.totals = totals
        self.shares = shares
        self.min_rise = min_rise
        self.days = sorted(shares)
        self.daily_rows = [totals[day] for day in shares]
        self.usual, self.spread = _usual_share(hits, totals, shares)
        self.expected = {day: self._expected_share(day) for day in shares}
        self.excess = {day: shares[day] - self.expected[day] for day in shares}

    def find(self, since: int) -> list[Jump]:
        high_days = [day for day in self.days if day >= since and self._is_high(day)]
        rises = []
        for run in _stretches(high_days, self.shares):
            days = _without_weak_ends(run, {day: self.excess[day] for day in run}, self.days[-1])
            if jump := self._as_jump(days):
                rises.append(jump)
        return rises

    def _expected_share(self, day: int) -> float:
        """The usual share, unless this weekday is nearly always higher."""
        peers = [self.shares[other] for other in same_weekdays(day, self.days) if other in self.shares]
        is_weekly = len(peers) >= 2 and sorted(peers)[len(peers) // 5] > self.usual + self.min_rise / 2
        return median(peers) if is_weekly else self.usual

    def _is_high(self, day: int) -> bool:
        return self.excess[day] >= self.min_rise / 2 and self._surprise([day]) >= 1.5

    def _surprise(self, days: Sequence[int]) -> float:
        """How many standard deviations the share on these days is above what was expected."""
        rows = self._rows_on(days)
        expected = sum(self.expected[day] * self.totals[day] for day in days) / rows
        seen = self._share_on(days)
        # The variance is taken between the two shares, as a few rare rows are far likelier than the normal curve says.
        one_row = 1 / sum(self.daily_rows)
        middle = min(max((3 * expected + seen) / 4, one_row), 1 - one_row)
        return (seen - expected) / sqrt(middle * (1 - middle) / rows + self.spread**2 * (0.8 / len(days) + 0.2))

    def _as_jump(self, days: list[int]) -> Jump | None:
        """None if the rise is too small, or could be chance."""
        extra_rows = sum(self.excess[day] * self.totals[day] for day in days)
        if extra_rows / self._rows_on(days) < self.min_rise:
            return None
        cannot_be_chance = self.usual == 0 and is_regular(self.daily_rows)
        if not cannot_be_chance and (extra_rows < MIN_ROWS or self._surprise(days) < SURE_SIGMAS):
            return None
        excess = {day: self.excess[day] for day in days}
        return Jump(days, self.usual, self._share_on(days), extra_rows, excess, days[-1] >= self._last_full_day())

    def _last_full_day(self) -> int:
        min_rows = median(self.daily_rows) / 3
        return max(day for day in self.days if self.totals[day] >= min_rows)

    def _rows_on(self, days: Sequence[int]) -> float:
        return sum(self.totals[day] for day in days)

    def _share_on(self, days: Sequence[int]) -> float:
        return sum(self.hits.get(day, 0.0) for day in days) / self._rows_on(days)


def merge_jumps(rises: Sequence[Jump]) -> Jump | None:
    """Combines several outbreaks of one fault."""
    if not rises:
        return None
    excess = {day: value for jump in rises for day, value in jump.excess.items()}
    share = sum(jump.share * len(jump.days) for jump in rises) / len(excess)
    extra_rows = sum(jump.extra_rows for jump in rises)
    return Jump(sorted(excess), rises[0].usual, share, extra_rows, excess, rises[-1].is_current)


def is_ramp(sizes: Sequence[float]) -> bool:
    """Whether it grows day by day, as a backlog does. A fault jumps to its full size, after one partial day."""
    if len(sizes) < 3:
        return False
    top = max(sizes)
    rest = sizes[1:]
    half = len(rest) // 2
    grows = fmean(rest[:half]) < 0.7 * fmean(rest[-half:])
    return grows and sizes[0] < 0.5 * top and sizes[-1] >= 0.7 * top


def _usual_share(hits: Mapping[int, float], totals: Mapping[int, float], shares: Series) -> tuple[float, float]:
    """The usual share and its spread. Only the low days count, because a fault may last most of the period."""
    low = quantile(shares.values(), 0.3)
    lower_half = [low - share for share in shares.values() if share <= low]
    width = 2.5 * fmean(lower_half)

    def is_near(day: int) -> bool:
        chance = sqrt(max(low, 0.5 / totals[day]) * max(1 - low, 0.01) / totals[day])
        return shares[day] <= low + 3 * max(width, chance)

    near = [day for day in shares if is_near(day)]
    usual = sum(hits.get(day, 0.0) for day in near) / sum(totals[day] for day in near)
    variance = fmean((shares[day] - usual) ** 2 - usual * (1 - usual) / totals[day] for day in near)
    return usual, sqrt(max(variance, 0.0))


def _stretches(odd: Sequence[int], shares: Series) -> list[list[int]]:
    """Days without rows do not end a stretch."""
    order = sorted(shares)
    return [[order[index] for index in run] for run in runs_of(order.index(day) for day in odd)]


def _without_weak_ends(run: list[int], excess: Series, newest: int) -> list[int]:
    """Drops days at either end that may be high by chance. A ramp up to the newest day keeps its low first days."""
    top = max(excess.values())
    strong = [day for day in run if excess[day] >= top / 8]
    first = run[0] if run[-1] == newest and is_ramp([excess[day] for day in run]) else strong[0]
    return [day for day in run if first <= day <= strong[-1]]


def is_regular(sizes: Sequence[float]) -> bool:
    """Whether most days have the same number of rows, as exchange rates do. Such a table has no sampling noise."""
    return median(sizes) > 0 and sizes.count(median(sizes)) >= 0.7 * len(sizes)
