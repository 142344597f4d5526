"""`null_rate`: a column's share of nulls jumps from its history, or from its parent column's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf, sqrt

from lineage.core.evidence import Evidence
from lineage.core.graph import Trace
from lineage.core.kinds import Kind
from lineage.core.observations import Profile
from lineage.core.reproduce import show_profile
from lineage.core.times import iso, spoken
from lineage.signals.baseline import Judged, judge
from lineage.signals.signal import Signal, sampled, unknown
from lineage.signals.subject import Subject

FIELDS = "rowCount fieldProfiles { fieldPath nullCount nullProportion }"
# With less history than the policy asks for, only a jump this many times larger counts.
CAUTION = 3

Series = list[tuple[Profile, float]]


def detect(subject: Subject) -> Iterator[Signal]:
    for entity, profiles in subject.profiles:
        for column, series in _shares(profiles).items():
            judged = _against_history(subject, series) if len(series) > 1 else None
            basis = "usually"
            if judged is None or (len(series) < subject.policy.signals.min_history and not any(judged.bad)):
                parent = _against_parent(subject, column, series)
                if parent is not None and any(parent.bad):
                    judged, basis = parent, "its parent column has"
                elif judged is None and series[0][1] < subject.policy.signals.null_rate.min_jump:
                    judged = _against_history(subject, series)
            if judged is None:
                reason = f"The null rate of {column} was profiled once, with nothing to compare it with."
                yield unknown(subject.urn, Kind.NULL_RATE, reason, column)
            else:
                yield _signal(subject, entity, column, judged, basis)


def _shares(profiles: Sequence[Profile]) -> dict[str, Series]:
    found: dict[str, Series] = defaultdict(list)
    for profile in profiles:
        for column in profile.columns:
            if column.null_share is not None and profile.rows != 0:
                found[column.name].append((profile, column.null_share))
    return found


def _against_history(subject: Subject, series: Series) -> Judged:
    policy = subject.policy.signals
    jump = policy.null_rate.min_jump * (1 if len(series) >= policy.min_history else CAUTION)

    def floor(index: int, expected: float) -> tuple[float, float]:
        # In a small table a few rows move the share a long way by chance.
        rows, share = series[index][0].rows, min(max(expected, 0.0), 1.0)
        return inf, max(jump, 3 * sqrt(share * (1 - share) / rows) if rows else 0.0)

    times, shares = [profile.at for profile, _ in series], [share for _, share in series]
    return judge(times, shares, floor=floor, spreads=policy.spreads, trend=False)


def _against_parent(subject: Subject, column: str, series: Series) -> Judged | None:
    """None unless every column that it is made from was profiled."""
    shares: list[float] = []
    for source, _, trace in subject.graph.sources(subject.urn, Trace(column, exact=True)):
        if trace.rows:
            continue
        parent = Subject(subject.graph.assets[source], subject.graph, subject.policy)
        known = [_shares(profiles).get(trace.column or "") for _, profiles in parent.profiles]
        if not any(known):
            return None
        shares.extend(max(share for _, share in found) for found in known if found)
    if not shares:
        return None
    count, inherited = len(series), min(1.0, sum(shares))
    limit = inherited + CAUTION * subject.policy.signals.null_rate.min_jump
    times, own = [profile.at for profile, _ in series], [share for _, share in series]
    return Judged(times, own, [inherited] * count, [0.0] * count, [limit] * count, [share > limit for share in own])


def _signal(subject: Subject, entity: str, column: str, judged: Judged, basis: str) -> Signal:
    def cite(index: int) -> Evidence:
        at, share, usual = judged.times[index], judged.values[index], max(0.0, judged.expected[index])
        return Evidence(
            asset=subject.urn,
            source="datasetProfile",
            field=column,
            observed=f"{share:.6g}",
            expected=f"at most {min(1.0, judged.high[index]):.3g}",
            reproduce=show_profile(entity, at, FIELDS),
            summary=f"{share:.1%} of {column} was null at {spoken(at)}; {basis} {usual:.1%}",
            at=iso(at),
        )

    return sampled(
        asset=subject.urn,
        kind=Kind.NULL_RATE,
        column=column,
        times=judged.times,
        bad=judged.bad,
        cite=cite,
        calm_until=judged.calm_until,
    )
