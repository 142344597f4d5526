"""`distribution`: a column's mean, range or distinct count leaves its history. Trends, as of ids, are allowed."""

from collections.abc import Iterator, Sequence
from math import inf
from statistics import median

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import ColumnProfile, Profile
from lineage.core.reproduce import Figure
from lineage.core.times import iso
from lineage.signals import plots
from lineage.signals.baseline import CAUTION, Floor, Judged, judge
from lineage.signals.month_days import allow_for_month_days
from lineage.signals.series import Series
from lineage.signals.signal import Anomaly, Signal, sampled
from lineage.signals.subject import Subject

FIGURES: dict[Figure, str] = {
    "mean": "mean",
    "max": "largest value",
    "min": "smallest value",
    "distinct": "distinct count",
}
# One day's extremes are a small sample's, and wander far more than a whole table's.
DAY_RANGE = 3.0
FEWEST_ROWS_A_DAY = 30
# In a table of fewer rows, each new one can set a record or move the mean, so only a change of scale counts.
SMALL_TABLE = 100
SMALL_TABLE_RISE = 5.0
SMALL_TABLE_DROP = 0.8

Points = Sequence[tuple[Profile, ColumnProfile]]


def detect(subject: Subject) -> Iterator[Signal]:
    for series in subject.series:
        for column, points in series.columns().items():
            if series.by_day:
                points = [point for point in points if (point[0].rows or 0) >= FEWEST_ROWS_A_DAY]
            if judged := {figure: one for figure in FIGURES if (one := _judge(subject, series, points, figure))}:
                yield _signal(subject, series, column, points, judged)
    yield from _future_rows(subject)


def _judge(subject: Subject, series: Series, points: Points, figure: Figure) -> Judged | None:
    policy = subject.policy.signals
    known = [(profile.at, value) for profile, column in points if (value := getattr(column, figure)) is not None]
    if len(known) < (policy.min_history if series.by_day else 3):
        return None
    times = [at for at, _ in known]
    values = [value for _, value in known]
    floor = _floor(subject, series, points, figure)
    caution = 1 if len(known) >= policy.min_history else CAUTION

    def cautious(index: int, expected: float) -> tuple[float, float]:
        below, above = floor(index, expected)
        return below * caution + 1e-9, above * caution + 1e-9

    judged = judge(times, values, floor=cautious, spreads=policy.spreads, trend=True, known=subject.known(times))
    if not any(judged.bad):
        return judged
    return allow_for_month_days(judged, series.readings(figure, points[0][1].name))


def _floor(subject: Subject, series: Series, points: Points, figure: Figure) -> Floor:
    floor = _policy_floor(subject, series, [column for _, column in points], figure)
    rows = [profile.rows for profile, _ in points if profile.rows]
    gained = rows[-1] - rows[0] if rows else 0
    if series.by_day or gained <= 0 or rows[0] >= SMALL_TABLE:
        return floor

    def allowing_for_new_rows(index: int, usual: float) -> tuple[float, float]:
        below, above = floor(index, usual)
        # Each new row may bring a new value, and the next id.
        if figure == "distinct":
            return below, max(above, gained)
        rise = SMALL_TABLE_RISE * abs(usual) + (gained if _counts_rows(points) else 0)
        return max(below, SMALL_TABLE_DROP * abs(usual)), max(above, rise)

    return allowing_for_new_rows


def _counts_rows(points: Points) -> bool:
    """Whether the column spans about as many numbers as the table has rows, as an id does."""
    profile, column = points[-1]
    if column.min is None or column.max is None or not profile.rows:
        return False
    return profile.rows - 1 <= column.max - column.min <= 2 * profile.rows


def _policy_floor(subject: Subject, series: Series, columns: Sequence[ColumnProfile], figure: Figure) -> Floor:
    policy = subject.policy.signals.distribution
    if figure == "distinct":
        change = policy.min_distinct_change
        # A few more statuses or countries are news, not faults.
        return lambda _, usual: (max(change * usual, 1.5), max(usual * change / (1 - change), 3.5))
    older = columns[: max(2, len(columns) // 2)]
    width = median([one.max - one.min for one in older if one.max is not None and one.min is not None] or [0.0])
    stdev = median([one.stdev for one in older if one.stdev] or [0.0])
    if figure == "mean":

        def shift(_: int, usual: float) -> tuple[float, float]:
            least = policy.min_shift * abs(usual)
            least = min(max(least, stdev / 4), 2 * stdev) if stdev else max(least, width / (8 if series.by_day else 50))
            return least, least

        return shift
    factor = policy.min_range_growth * (DAY_RANGE if series.by_day else 1)
    if figure == "max":
        return lambda _, usual: (inf, factor * (width or abs(usual)))
    # A negative amount among positive ones is wrong long before it is far away.
    never_negative = all(one.min >= 0 for one in older if one.min is not None)
    return lambda _, usual: (
        max(usual, 0) if never_negative and not series.by_day else factor * (width or abs(usual)),
        inf,
    )


def _signal(subject: Subject, series: Series, column: str, points: Points, judged: dict[Figure, Judged]) -> Signal:
    # For each time, the figure that is worth showing: the first bad one, else the first.
    shown: dict[int, tuple[Figure, int]] = {}
    bad: set[int] = set()
    for figure, one in judged.items():
        for index, at in enumerate(one.times):
            if at not in shown or (one.bad[index] and at not in bad):
                shown[at] = figure, index
            if one.bad[index]:
                bad.add(at)
    times = sorted(shown)

    def cite(position: int) -> Evidence:
        at = times[position]
        figure, index = shown[at]
        one = judged[figure]
        value = one.values[index]
        low = one.low[index]
        high = one.high[index]
        band = (
            f"at most {high:.6g}"
            if low == -inf
            else f"at least {low:.6g}"
            if high == inf
            else f"{low:.6g} to {high:.6g}"
        )
        summary = (
            f"The {FIGURES[figure]} of {column} was {value:,.6g} {series.when(at)}; usually {one.expected[index]:,.6g}"
        )
        return series.cite(at, figure, column, value, band, summary)

    def plot(position: int) -> plots.Plot | None:
        figure, index = shown[times[position]]
        if figure != "distinct" and subject.is_sensitive(column):
            return None
        title = f"{FIGURES[figure].capitalize()} of {column}{' by day' if series.by_day else ''}"
        return plots.band(title, "count" if figure == "distinct" else "number", judged[figure], index)

    def calm_until(position: int) -> int | None:
        figure, index = shown[times[position]]
        return judged[figure].calm_until(index)

    newest_figure, newest = shown[times[-1]]
    floor = _floor(subject, series, points, newest_figure)
    below, above = floor(newest, judged[newest_figure].expected[newest])
    return sampled(
        asset=subject.urn,
        kind=Kind.DISTRIBUTION,
        column=column,
        times=times,
        bad=[at in bad for at in times],
        cite=subject.plotted(cite, plot),
        calm_until=calm_until,
        checked_at=series.checked_at,
        on_record=series.on_record,
        far_from_usual=judged[newest_figure].ends_far_from_usual(below, above),
    )


def _future_rows(subject: Subject) -> Iterator[Signal]:
    """They are left out of freshness, where one would hide that the rest is stale, and reported by themselves."""
    probe = subject.probe
    if probe is None or probe.sql is None or not probe.future_rows:
        return
    count = probe.future_rows
    column = probe.time_column
    summary = (
        f"{count:,} row{'s are' if count > 1 else ' is'} dated in the future by {column}, and left out of freshness"
    )
    evidence = Evidence(subject.urn, "probe", column or "", str(count), "0", probe.sql.future, summary, iso(probe.at))
    clean = [earlier.at for earlier in subject.probes if not earlier.future_rows]
    anomaly = Anomaly(
        asset=subject.urn,
        kind=Kind.DISTRIBUTION,
        nature=Kind.DISTRIBUTION,
        column=column,
        onset=next(one.at for one in subject.probes if one.at > max(clean, default=-1)),
        last_good=max(clean, default=None),
        last_bad=probe.at,
        evidence=(evidence,),
    )
    kind = Kind.DISTRIBUTION
    yield Signal(asset=subject.urn, kind=kind, nature=kind, column=column, status="anomalous", anomalies=(anomaly,))
