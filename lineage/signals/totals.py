"""What a table that keeps its history has gained lately, in rows and in each column's total.

Two bad days barely move the mean of a year, but two profiles tell what was added between them. A move found here says
neither where it began nor that it is a fault, so it is no anomaly: it only keeps the asset from being called healthy.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import fmean, median, stdev

from lineage.core.kinds import Kind
from lineage.core.times import DAY, spoken
from lineage.signals.baseline import gains_between
from lineage.signals.month_days import Reading, monthly_factors
from lineage.signals.series import Series
from lineage.signals.signal import Signal, unsettled
from lineage.signals.subject import Subject

# The newest gains are judged together, one to this many of them, since a fault may have lasted some days.
MOST_RECENT = 7
# The gains before them must cover a week, so that they include the quiet days.
FEWEST_EARLIER = 7
# A move counts if it is this share of the usual gain, this many standard errors, and well past any earlier stretch.
LEAST_SHARE = 0.25
STANDARD_ERRORS = 3.0
BELOW_LOWEST = 0.85
ABOVE_HIGHEST = 1.25
# Fewer rows than this, more or less, can be chance.
FEWEST_ROWS = 10


def detect(subject: Subject) -> Iterator[Signal]:
    for series in subject.series:
        counts = [profile.rows for profile in series.profiles if profile.rows is not None]
        older = counts[: FEWEST_EARLIER + 1]
        if series.by_day or len(counts) <= len(older) or older != sorted(set(older)):
            continue
        if moved := _movement(subject, series, series.readings("rows"), counts=True):
            yield unsettled(subject.urn, Kind.VOLUME, f"Its row count {moved}", how="moved")
        for column, totals in _totals(series).items():
            if moved := _movement(subject, series, totals, counts=False):
                yield unsettled(subject.urn, Kind.DISTRIBUTION, f"The total of {column} {moved}", column, how="moved")


def _totals(series: Series) -> dict[str, list[Reading]]:
    """By column, the sum of its values at each profile."""
    totals = defaultdict(list)
    for profile in (*series.older, *series.profiles):
        for column in profile.columns:
            if column.mean is not None and profile.rows:
                filled = profile.rows * (1 - (column.null_share or 0))
                totals[column.name].append((profile.at, column.mean * filled))
    return totals


def _movement(subject: Subject, series: Series, totals: Sequence[Reading], *, counts: bool) -> str | None:
    """The rest of a sentence that says how the newest gains differ from the earlier ones."""
    every_gain = gains_between(totals)
    gains = [gain for gain in every_gain if gain[0] > series.profiles[0].at]
    if not gains or gains[-1][0] != series.profiles[-1].at:
        return None
    in_incident = subject.known([at for at, _ in gains])
    for count in range(1, min(MOST_RECENT, len(gains) - FEWEST_EARLIER) + 1):
        earlier = [value for place, (_, value) in enumerate(gains[:-count]) if place not in in_incident]
        recent = fmean(value for _, value in gains[-count:])
        covers_a_week = gains[-count - 1][0] - gains[0][0] >= (FEWEST_EARLIER - 1) * DAY
        if len(earlier) < FEWEST_EARLIER or not covers_a_week or not _departs(recent, count, earlier):
            continue
        usual = median(earlier)
        if counts and recent >= 0 and abs(recent - usual) * count < FEWEST_ROWS:
            continue
        if _catches_up(earlier, recent * count, count):
            return None
        if any(monthly_factors(at, every_gain) for at, _ in gains[-count:]):
            continue
        since = spoken(gains[-count - 1][0])
        return f"has changed by {recent * count:+,.0f} since {since}, where about {usual * count:+,.0f} is usual."
    return None


def _catches_up(earlier: Sequence[float], gained: float, count: int) -> bool:
    """Whether a large gain only makes up for the loads that were missed just before it."""
    usual = median(earlier)
    missed = list(takewhile(lambda gain: gain < usual / 2, reversed(earlier)))
    return bool(missed) and abs(gained + sum(missed) - usual * (count + len(missed))) <= usual / 2


def _departs(recent: float, count: int, earlier: Sequence[float]) -> bool:
    usual = median(earlier)
    # Otherwise the table is rewritten rather than added to, and its gains mean nothing.
    if usual <= 0 or min(earlier) < 0 or len(earlier) < count + 2:
        return False
    stretches = [fmean(earlier[start : start + count]) for start in range(len(earlier) - count + 1)]
    # Gains that have been growing, or shrinking, may go on doing so.
    half = len(earlier) // 2
    trend = median(earlier[half:]) / (median(earlier[:half]) or usual)
    if BELOW_LOWEST * min(stretches) * min(trend, 1) <= recent <= ABOVE_HIGHEST * max(stretches) * max(trend, 1):
        return False
    # Of so few gains, the median deviation alone is often too small by chance.
    spread = max(1.4826 * median(abs(value - usual) for value in earlier), stdev(earlier))
    standard_error = spread * (1 / count + 1 / len(earlier)) ** 0.5
    return bool(abs(recent - usual) > max(LEAST_SHARE * usual, STANDARD_ERRORS * standard_error))
