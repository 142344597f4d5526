"""What a table that keeps its history has gained lately, in rows and in each column's total.

Two bad days barely move the mean of a year, but two profiles tell what was added between them. A move found here says
neither where it began nor that it is a fault, so it is no anomaly: it only keeps the asset from being called healthy.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import fmean, median, stdev
from typing import NamedTuple

from lineage.core.kinds import Kind
from lineage.core.times import DAY, format_time
from lineage.signals.baseline import gains_between
from lineage.signals.month_days import Reading, monthly_factors
from lineage.signals.series import Series
from lineage.signals.signal import Signal, unsettled
from lineage.signals.subject import Subject

# The newest gains are judged together, one to this many of them, since a fault may have lasted some days.
MAX_RECENT_GAINS = 7
# The gains before them must cover a week, so that they include the quiet days.
MIN_EARLIER_GAINS = 7
# A move counts if it is this share of the usual gain, this many standard errors, and well past any earlier stretch.
MIN_SHARE = 0.25
STANDARD_ERRORS = 3.0
BELOW_LOWEST = 0.85
ABOVE_HIGHEST = 1.25
# Fewer rows than this, more or less, can be chance.
MIN_ROWS = 10


class Stretch(NamedTuple):
    """The newest few gains of a total."""

    since: int
    times: Sequence[int]
    mean: float
    # The gains before them, outside known incidents.
    earlier: Sequence[float]


def detect(subject: Subject) -> Iterator[Signal]:
    for series in subject.series:
        counts = [profile.rows for profile in series.profiles if profile.rows is not None]
        older = counts[: MIN_EARLIER_GAINS + 1]
        keeps_growing = older == sorted(set(older))
        if series.by_day or len(counts) <= len(older) or not keeps_growing:
            continue
        if moved := _describe_movement(subject, series, series.readings("rows"), is_row_count=True):
            yield unsettled(subject.urn, Kind.VOLUME, f"Its row count {moved}", how="moved")
        for column, totals in _totals(series).items():
            if moved := _describe_movement(subject, series, totals, is_row_count=False):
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


def _describe_movement(
    subject: Subject, series: Series, totals: Sequence[Reading], *, is_row_count: bool
) -> str | None:
    """The rest of a sentence that says how the newest gains differ from the earlier ones."""
    all_gains = gains_between(totals)
    gains = [(at, gain) for at, gain in all_gains if at > series.profiles[0].at]
    if not gains or gains[-1][0] != series.profiles[-1].at:
        return None
    for stretch in _unusual_stretches(subject, gains):
        count = len(stretch.times)
        usual = median(stretch.earlier)
        is_chance = is_row_count and stretch.mean >= 0 and abs(stretch.mean - usual) * count < MIN_ROWS
        if is_chance:
            continue
        gained = stretch.mean * count
        if _is_catching_up(stretch.earlier, gained, count):
            return None
        if not _is_monthly(stretch, all_gains):
            since = format_time(stretch.since)
            return f"has changed by {gained:+,.0f} since {since}, where about {usual * count:+,.0f} is usual."
    return None


def _unusual_stretches(subject: Subject, gains: Sequence[Reading]) -> Iterator[Stretch]:
    """The newest gain, then the newest two, and so on, where they differ from the gains before them."""
    times = [at for at, _ in gains]
    values = [gain for _, gain in gains]
    in_incidents = subject.indexes_in_incidents(times)
    for count in range(1, min(MAX_RECENT_GAINS, len(gains) - MIN_EARLIER_GAINS) + 1):
        earlier = [gain for index, gain in enumerate(values[:-count]) if index not in in_incidents]
        mean = fmean(values[-count:])
        since = times[-count - 1]
        covers_a_week = since - times[0] >= (MIN_EARLIER_GAINS - 1) * DAY
        if len(earlier) >= MIN_EARLIER_GAINS and covers_a_week and _is_unusual(mean, count, earlier):
            yield Stretch(since, times[-count:], mean, earlier)


def _is_monthly(stretch: Stretch, all_gains: Sequence[Reading]) -> bool:
    return any(monthly_factors(at, all_gains) for at in stretch.times)


def _is_catching_up(earlier: Sequence[float], gained: float, count: int) -> bool:
    """Whether a large gain only makes up for the loads that were missed just before it."""
    usual = median(earlier)
    missed = list(takewhile(lambda gain: gain < usual / 2, reversed(earlier)))
    return bool(missed) and abs(gained + sum(missed) - usual * (count + len(missed))) <= usual / 2


def _is_unusual(recent: float, count: int, earlier: Sequence[float]) -> bool:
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
    return bool(abs(recent - usual) > max(MIN_SHARE * usual, STANDARD_ERRORS * standard_error))
