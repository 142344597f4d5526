"""`volume`: the row count, or a period's rows, leaves its history."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import expm1, log, log1p, sqrt
from statistics import median

from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.signals.baseline import CAUTION, Judged, gains_between, judge
from lineage.signals.month_days import allow_for_month_days
from lineage.signals.plots import Plot, band
from lineage.signals.series import Series, whole_days
from lineage.signals.signal import Signal, episodes, sampled
from lineage.signals.subject import Subject

# A load counts as missing or swollen when it is this far from the usual one.
SHORTFALL = 0.6
EXCESS = 3.0
SMALLEST_LOAD = 20
NO_LOADS: tuple[dict[int, int], Judged] = {}, Judged((), (), (), (), (), ())


def detect(subject: Subject) -> Iterator[Signal]:
    for series in subject.series:
        profiles = whole_days(series.probe) if series.probe and series.by_day else series.profiles
        counted = [(profile.at, profile.rows) for profile in profiles if profile.rows is not None]
        if counted and (signal := _signal(subject, series, *zip(*counted, strict=True))):
            yield signal


def _signal(subject: Subject, series: Series, times: Sequence[int], rows: Sequence[int]) -> Signal | None:
    may_be_empty = bool(subject.rule.may_be_empty)
    if len(rows) < (subject.policy.signals.min_history if series.by_day else 2) and (rows[-1] or may_be_empty):
        return None
    growing = _is_growing(rows)
    level = allow_for_month_days(_level(subject, times, rows, growing), series.readings("rows"))
    # A table that is empty at some hours or on some days has that in its baseline; any other has been truncated.
    bad = [
        (was_bad and not may_be_empty) or (not may_be_empty and (expected >= 0.5 or not any(rows)))
        if not count
        else was_bad
        for count, was_bad, expected in zip(rows, level.bad, level.expected, strict=True)
    ]
    if not may_be_empty and not rows[-1] and len(episodes(times, [not count for count in rows])) == 1:
        bad = [was_bad or not count for was_bad, count in zip(bad, rows, strict=True)]
    loads, gains = _loads(subject, series, times, rows) if growing and not series.probe else NO_LOADS
    # The jump back after a drop is the repair, not another fault.
    odd_loads = {index: place for index, place in loads.items() if not bad[index] and not bad[index - 1]}

    def cite(index: int) -> Evidence:
        count = rows[index]
        when = series.when(times[index])
        usual = level.expected[index]
        if index in odd_loads:
            gained = gains.values[odd_loads[index]]
            usually = gains.expected[odd_loads[index]]
            summary = f"It gained {gained:,.0f} rows by the profile {when}; usually {usually:,.0f}"
            return series.cite(times[index], "rows", None, count, f"about {count - gained + usually:.0f}", summary)
        found = f"There were {count:,} rows {when.replace('among the rows of', 'dated')}"
        if usual < 0.5 and bad[index]:
            return series.cite(times[index], "rows", None, count, "some rows" if not count else "0", found)
        expected = f"{max(0, level.low[index]):.0f} to {min(level.high[index], 1e18):.0f}"
        return series.cite(times[index], "rows", None, count, expected, f"{found}; usually about {usual:,.0f}")

    def plot(index: int) -> Plot:
        if index in odd_loads:
            odd = set(odd_loads.values())
            counted = replace(gains, bad=[place in odd for place in range(len(gains.bad))])
            return band("Rows gained", "count", counted, odd_loads[index])
        return band("Rows by day" if series.by_day else "Rows", "count", replace(level, bad=bad), index)

    chance = 4 * sqrt(max(level.expected[-1], 1))
    return sampled(
        asset=subject.urn,
        kind=Kind.VOLUME,
        times=times,
        bad=[was_bad or index in odd_loads for index, was_bad in enumerate(bad)],
        cite=subject.plotted(cite, plot),
        calm_until=level.calm_until,
        checked_at=series.checked_at,
        on_record=series.on_record,
        far_from_usual=not (may_be_empty and not rows[-1]) and level.ends_far_from_usual(chance, chance),
    )


def _is_growing(rows: Sequence[int]) -> bool:
    """Judged on the older part, since the newer may be the fault."""
    steps = [after - before for before, after in pairwise(rows[: max(5, len(rows) * 3 // 5)])]
    grew = sum(step > 0 for step in steps)
    shrank = sum(step < 0 for step in steps)
    return len(steps) >= 2 and grew >= 0.6 * len(steps) and shrank <= 0.06 * len(steps)


def _level(subject: Subject, times: Sequence[int], rows: Sequence[int], growing: bool) -> Judged:
    """A growing table gains so many rows a day; any other varies by so many percent, which is steady in logarithms."""
    policy = subject.policy.signals
    young = len(rows) < policy.min_history
    step = -log(1 - policy.volume.min_change) * (CAUTION if young else 1)

    def ratios(usual: float) -> tuple[float, float]:
        least = max(step, min(1.0, 4 / sqrt(max(usual, 1))))
        # A young table may double overnight.
        return least, least * (4 if young else 1)

    def in_rows(index: int, expected: float) -> tuple[float, float]:
        below, above = ratios(expected)
        return -abs(expected) * expm1(-below), abs(expected) * expm1(above)

    known = subject.known(times)
    if growing:
        return judge(times, rows, floor=in_rows, spreads=policy.spreads, trend=True, known=known)
    logs = [log1p(max(count, 0)) for count in rows]
    judged = judge(
        times, logs, floor=lambda _, usual: ratios(expm1(usual)), spreads=policy.spreads, trend=True, known=known
    )
    return judged.out_of_logs(rows)


def _loads(
    subject: Subject, series: Series, times: Sequence[int], rows: Sequence[int]
) -> tuple[dict[int, int], Judged]:
    """The positions of odd gains, each with its place among all gains. An empty load barely moves the total."""
    policy = subject.policy.signals
    gained_by = dict(gains_between(list(zip(times, rows, strict=True))))
    ends = [index for index, at in enumerate(times) if at in gained_by]
    gains = [gained_by[times[index]] for index in ends]
    typical = median([gain for gain in gains if gain > 0] or [0])
    if len(gains) < policy.min_history or typical < SMALLEST_LOAD:
        return NO_LOADS

    def floor(index: int, expected: float) -> tuple[float, float]:
        return SHORTFALL * (expected if expected > typical / 4 else typical), EXCESS * max(expected, typical)

    when = [times[index] for index in ends]
    judged = judge(when, gains, floor=floor, spreads=policy.spreads, trend=False, known=subject.known(when))
    judged = allow_for_month_days(judged, gains_between(series.readings("rows")))
    if len(episodes(when, judged.bad)) > 2:
        return NO_LOADS
    return {index: place for place, index in enumerate(ends) if judged.bad[place]}, judged
