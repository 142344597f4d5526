"""Relating observations, which come whenever a profiler runs, to the builds that they were about."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import msgspec

from lineage.core.times import DAY, HOUR
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly


class Reading(msgspec.Struct, frozen=True, gc=False):
    """When the asset with an anomaly read the input that made it so: some time from `first` to `last`."""

    first: int
    last: int
    # False when no build is on record, and these are only the observations on either side.
    known: bool


def latest(times: Sequence[int], until: int) -> int | None:
    index = bisect_right(times, until)
    return times[index - 1] if index else None


def between(times: Sequence[int], after: int | None, until: int) -> Sequence[int]:
    return times[0 if after is None else bisect_right(times, after) : bisect_right(times, until)]


def earliest(times: Sequence[int], since: int) -> int | None:
    index = bisect_left(times, since)
    return times[index] if index < len(times) else None


def reading(findings: Findings, anomaly: Anomaly) -> Reading:
    if anomaly.read_at is not None:
        return Reading(anomaly.read_at, anomaly.read_at, known=True)
    builds = between(findings.builds[anomaly.asset], anomaly.last_good, anomaly.onset)
    if builds:
        return Reading(builds[-1] if anomaly.last_good is None else builds[0], builds[-1], known=True)
    return Reading(anomaly.onset if anomaly.last_good is None else anomaly.last_good, anomaly.onset, known=False)


def surely_begun(findings: Findings, anomaly: Anomaly) -> int:
    """A time by which the bad data was there. Assets are profiled one after another, hence the hour."""
    if anomaly.read_at is not None:
        return anomaly.onset
    read = reading(findings, anomaly)
    return read.last if read.known else anomaly.onset - HOUR


def surely_ended(findings: Findings, anomaly: Anomaly) -> int | None:
    """The build that repaired it, or else the observation that found it repaired."""
    if anomaly.ended is None or anomaly.read_at is not None:
        return anomaly.ended
    repairs = between(findings.builds[anomaly.asset], anomaly.last_bad, anomaly.ended)
    return repairs[-1] if repairs else anomaly.ended


def had_ended(findings: Findings, anomaly: Anomaly, read: Reading) -> bool:
    ended = surely_ended(findings, anomaly)
    if ended is None:
        return False
    if read.known:
        return ended <= read.first
    return ended <= read.last and anomaly.last_bad <= read.first


def was_in_effect(findings: Findings, anomaly: Anomaly, at: int) -> bool:
    ended = surely_ended(findings, anomaly)
    return surely_begun(findings, anomaly) <= at and (ended is None or ended > at)


def data_time(findings: Findings, urn: str, observed_at: int) -> int:
    """When the data that an observation saw was written."""
    return latest(findings.builds[urn], observed_at) or observed_at


def days_unharmed(findings: Findings, upstream: Anomaly, downstream: Anomaly) -> float:
    """For how many days the downstream signal stayed good, with the upstream anomaly already there.

    Days count only as far as there were observations, so that a weekly table is not taken to have tolerated anything.
    """
    until = downstream.calm_until or downstream.last_good
    if until is None or until <= upstream.onset:
        return 0.0
    signals = [signal for signal in findings.signals(downstream.asset) if downstream in signal.anomalies]
    good_builds = set()
    for signal in signals:
        good_builds |= {data_time(findings, downstream.asset, at) for at in signal.oks if at <= until}
    builds_since_onset = sum(built > upstream.onset for built in good_builds)
    return min((until - upstream.onset) / DAY, builds_since_onset)
