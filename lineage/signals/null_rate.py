"""`null_rate`: a column's share of nulls jumps from its history, or from its parent column's."""

from collections.abc import Iterator
from math import inf, sqrt
from statistics import median

from lineage.core.evidence import Evidence
from lineage.core.graph import Trace
from lineage.core.kinds import Kind
from lineage.core.observations import Profile
from lineage.signals.baseline import CAUTION, Judged, judge
from lineage.signals.month_days import allow_for_month_days
from lineage.signals.plots import Plot, band
from lineage.signals.series import Series
from lineage.signals.signal import Signal, sampled, unknown
from lineage.signals.subject import Subject

Shares = list[tuple[Profile, float]]
MOST_COPIES = 20


def detect(subject: Subject) -> Iterator[Signal]:
    policy = subject.policy.signals
    measured = [(series, column, shares) for series in subject.series for column, shares in _shares(series).items()]
    settled = {column for series, column, shares in measured if len(shares) >= policy.min_history and not series.by_day}
    answered = set()
    for series, column, shares in measured:
        if series.by_day and len(shares) < policy.min_history:
            continue
        judged = _against_history(subject, shares)
        basis = "usually"
        if any(judged.bad):
            judged = allow_for_month_days(judged, series.readings("null_share", column))
        if column not in settled and not series.by_day and not any(judged.bad):
            parent = _against_parent(subject, column, shares)
            if parent is not None and any(parent.bad):
                judged = parent
                basis = "its parent column has"
        # One observation is good by itself only if there is no room below it for a jump.
        if len(shares) > 1 or judged.bad[0] or shares[0][1] < policy.null_rate.min_jump:
            answered.add(column)
            newest_rows = shares[-1][0].rows
            least = max(policy.null_rate.min_jump, _by_chance(judged.expected[-1], newest_rows))
            yield _signal(subject, series, column, judged, basis, judged.ends_far_from_usual(inf, least))
    if lacking := sorted({column for _, column, _ in measured} - answered):
        reason = f"The null rate of {', '.join(lacking[:5])} was measured once, with nothing to compare it with."
        yield unknown(subject.urn, Kind.NULL_RATE, reason)


def _shares(series: Series) -> dict[str, Shares]:
    found = {
        column: [(profile, figures.null_share) for profile, figures in points if figures.null_share is not None]
        for column, points in series.columns().items()
    }
    return {column: shares for column, shares in found.items() if shares}


def _against_history(subject: Subject, shares: Shares) -> Judged:
    policy = subject.policy.signals
    jump = policy.null_rate.min_jump * (1 if len(shares) >= policy.min_history else CAUTION)

    def floor(index: int, expected: float) -> tuple[float, float]:
        return inf, max(jump, _by_chance(expected, shares[index][0].rows))

    times = [profile.at for profile, _ in shares]
    values = [share for _, share in shares]
    return judge(times, values, floor=floor, spreads=policy.spreads, trend=False, known=subject.known(times))


def _by_chance(usual_share: float, rows: int | None) -> float:
    """Among few rows, a few nulls move the share a long way."""
    if not rows or rows < 0:
        return 0.0
    share = min(max(usual_share, 1 / rows), 1.0)
    return 3 * sqrt(share * (1 - share) / rows)


def _against_parent(subject: Subject, column: str, shares: Shares) -> Judged | None:
    """None unless every column that it is made from was measured."""
    limit = CAUTION * subject.policy.signals.null_rate.min_jump
    if all(share <= limit for _, share in shares):
        return None
    above = [_usual_share(subject, *source) for source in _made_from(subject, subject.urn, column)]
    if not above or None in above:
        return None
    count = len(shares)
    inherited = min(1.0, sum(filter(None, above)))
    times = [profile.at for profile, _ in shares]
    own = [share for _, share in shares]
    bad = [share > inherited + limit for share in own]
    return Judged(times, own, [inherited] * count, [0.0] * count, [inherited + limit] * count, bad)


def _made_from(subject: Subject, urn: str, column: str) -> list[tuple[str, str]]:
    graph = subject.graph
    return [
        (source, trace.column)
        for source, _, trace in graph.sources(urn, Trace(column, exact=True))
        if trace.column and (trace.exact or not graph.assets[source].columns or graph.had_column(source, column))
    ]


def _usual_share(subject: Subject, urn: str, column: str) -> float | None:
    """By its history; else the lowest up the line of plain copies, since agreeing with a bad parent is not health."""
    seen: list[float] = []
    for _ in range(MOST_COPIES):
        parent = Subject(subject.graph.assets[urn], subject.graph, subject.policy)
        shares = [
            share for series in parent.series if not series.by_day for _, share in _shares(series).get(column, ())
        ]
        if len(shares) >= subject.policy.signals.min_history:
            return median(shares)
        seen += shares
        if len(sources := _made_from(subject, urn, column)) != 1:
            break
        urn, column = sources[0]
    return min(seen, default=None)


def _signal(subject: Subject, series: Series, column: str, judged: Judged, basis: str, far_from_usual: bool) -> Signal:
    def cite(index: int) -> Evidence:
        at = judged.times[index]
        share = judged.values[index]
        usual = max(0.0, judged.expected[index])
        summary = f"{share:.1%} of {column} was null {series.when(at)}; {basis} {usual:.1%}"
        return series.cite(at, "null_share", column, share, f"at most {min(1.0, judged.high[index]):.3g}", summary)

    def plot(index: int) -> Plot:
        return band(f"Nulls in {column}{' by day' if series.by_day else ''}", "share", judged, index)

    return sampled(
        asset=subject.urn,
        kind=Kind.NULL_RATE,
        column=column,
        times=judged.times,
        bad=judged.bad,
        cite=subject.plotted(cite, plot),
        calm_until=judged.calm_until,
        checked_at=series.checked_at,
        on_record=series.on_record,
        far_from_usual=far_from_usual,
    )
