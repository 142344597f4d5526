"""`freshness` from operations: an update is overdue by the table's SLA or its own rhythm."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.reproduce import show_operations
from lineage.core.times import format_time, iso, millis, span
from lineage.core.urns import name_of
from lineage.signals.declaration import Declaration
from lineage.signals.plots import Plotter, updates
from lineage.signals.rhythm import Rhythm, find_rhythm
from lineage.signals.signal import Anomaly, Signal, Status, unknown, unsettled
from lineage.signals.subject import Subject


class Deadline(NamedTuple):
    """For the next update."""

    due: int
    # After this it is an anomaly.
    overdue: int
    # How late it ordinarily runs.
    jitter: int = 0


def detect(subject: Subject) -> Iterator[Signal]:
    # An SLA is about the data. Where a probe has dated the rows, `newest_rows` checks it against those.
    are_rows_dated = subject.probe is not None and subject.probe.newest is not None
    sla = None if are_rows_dated else millis(subject.rule.sla or timedelta())
    if subject.asset.is_view or not subject.updates:
        if sla and subject.asset.type == "dataset":
            yield unsettled(subject.urn, Kind.FRESHNESS, "It has an SLA, but no operation or probe shows its age.")
    elif signal := _judge_updates(subject, sla):
        yield signal
    elif not are_rows_dated:
        yield unknown(subject.urn, Kind.FRESHNESS, "Its updates show no rhythm, so their age says nothing.")


def _judge_updates(subject: Subject, sla: int | None) -> Signal | None:
    """None if neither an SLA nor a rhythm says when the next update is due."""
    times = [operation.at for operation, _ in subject.updates]
    last = times[-1]
    rhythm = find_rhythm(times, subject.policy.signals.freshness.min_updates, subject.policy.signals.work_calendar)
    deadline = _next_deadline(subject, last, sla, rhythm)
    if deadline is None:
        return None
    due = deadline.due
    anomalies = _past_delays(subject, rhythm) if rhythm else []
    status, reason = _status_by(subject, deadline)
    if status == "anomalous":
        anomalies.append(_late_update(subject, last, due, None))
    signal = Signal(
        asset=subject.urn,
        kind=Kind.FRESHNESS,
        nature=Kind.FRESHNESS,
        status=status,
        oks=tuple(rhythm.loads if rhythm else times),
        ok_until=subject.at if status == "ok" else due,
        seen_at=last,
        anomalies=tuple(anomalies),
        evidence=_cite(subject, last, due, f"its next update is due at {format_time(due)}") if status == "ok" else None,
        reason=reason,
    )
    if subject.plotter:
        past_dues = rhythm.dues[:-1] if rhythm else []
        _plot(subject.plotter, signal, [*past_dues, due], subject.at)
    return signal


def _next_deadline(subject: Subject, last_update: int, sla: int | None, rhythm: Rhythm | None) -> Deadline | None:
    """The stricter of the SLA's and the rhythm's."""
    deadlines = []
    if sla:
        deadlines.append(Deadline(due=last_update + sla, overdue=last_update + sla))
    if rhythm:
        due = rhythm.dues[-1]
        deadlines.append(Deadline(due=due, overdue=due + _grace(subject, rhythm), jitter=rhythm.jitter))
    return min(deadlines, key=lambda deadline: deadline.overdue, default=None)


def _grace(subject: Subject, rhythm: Rhythm) -> int:
    policy = subject.policy.signals.freshness
    return max(millis(policy.min_grace), int(policy.grace * rhythm.period), 2 * rhythm.jitter)


def _past_delays(subject: Subject, rhythm: Rhythm) -> list[Anomaly]:
    """The updates that came, but too late."""
    grace = _grace(subject, rhythm)
    delays = []
    for load, due, next_load in zip(rhythm.loads, rhythm.dues, rhythm.loads[1:], strict=False):
        if next_load > due + grace and next_load >= subject.since:
            delays.append(_late_update(subject, load, due, next_load))
    return delays


def _status_by(subject: Subject, deadline: Deadline) -> tuple[Status, str]:
    """With the reason, if it is `unknown`. An update is missing only if DataHub looked after it fell due."""
    if subject.at <= deadline.overdue:
        return "ok", ""
    ingested = _ingested_at(subject)
    if ingested > deadline.due + deadline.jitter:
        return "anomalous", ""
    reason = (
        f"The catalog is behind: an update was due at {format_time(deadline.due)}, "
        f"but DataHub last ingested it at {format_time(ingested)}."
    )
    return "unknown", reason


def _plot(plotter: Plotter, signal: Signal, dues: Sequence[int], now: int) -> None:
    late = [(anomaly.onset, anomaly.last_bad) for anomaly in signal.anomalies]
    cited = [(anomaly.evidence[0], anomaly.last_good) for anomaly in signal.anomalies]
    for evidence, last in (*cited, (signal.evidence, signal.seen_at)):
        if evidence and last is not None:
            plotter.offer(evidence, partial(updates, "Updates", signal.oks, dues, late, last, now))


def _ingested_at(subject: Subject) -> int:
    """Of the entity that reports operations: a dbt sibling's ingestion says nothing about the warehouse's."""
    _, entity = subject.updates[-1]
    history = next(history for history in subject.histories if history.urn == entity)
    reports = (max(operation.at, operation.reported_at) for operation in history.operations)
    return max(history.ingested_at or 0, *reports, *(profile.at for profile in history.profiles))


def _late_update(subject: Subject, last: int, due: int, arrived: int | None) -> Anomaly:
    lateness = f"came {span(arrived - due)} late" if arrived else f"is {span(subject.at - due)} overdue"
    return Anomaly(
        asset=subject.urn,
        kind=Kind.FRESHNESS,
        nature=Kind.FRESHNESS,
        onset=due,
        last_good=last,
        last_bad=arrived or subject.at,
        ended=arrived,
        read_at=due,
        evidence=(_cite(subject, last, due, f"the update due at {format_time(due)} {lateness}"),),
    )


def _cite(subject: Subject, last: int, due: int, remark: str) -> Evidence:
    return Evidence(
        asset=subject.urn,
        source="operation",
        field="lastUpdatedTimestamp",
        observed=iso(last),
        expected=f"another update by {iso(due)}",
        reproduce=show_operations(subject.updates[-1][1]),
        summary=f"{name_of(subject.urn)} was updated at {format_time(last)}; {remark}",
        at=iso(last),
    )


# `newest_rows` detects it too, but needs every probed table at once, so `Findings` calls that itself.
DECLARATION = Declaration(
    detectors=(detect,),
    concerns="timing",
    explains={Kind.VOLUME: "path", Kind.NULL_RATE: "join"},
    basis="other",
    ok_shows_health=True,
    is_used_in_proof=True,
)
