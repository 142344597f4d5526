"""`freshness` from operations: an update is overdue by the table's SLA or its own rhythm."""

from collections.abc import Iterator, Sequence
from functools import partial

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.reproduce import show_operations
from lineage.core.times import iso, millis, span, spoken
from lineage.core.urns import name_of
from lineage.signals.plots import Plotter, updates
from lineage.signals.rhythm import find_rhythm
from lineage.signals.signal import Anomaly, Signal, Status, unknown, unsettled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    # An SLA is about the data, so where the rows were dated it is theirs to meet.
    rows_dated = subject.probe is not None and subject.probe.newest is not None
    sla = millis(subject.rule.sla) if subject.rule.sla and not rows_dated else None
    if subject.asset.is_view or not subject.updates:
        if sla and subject.asset.type == "dataset":
            yield unsettled(subject.urn, Kind.FRESHNESS, "It has an SLA, but no operation or probe shows its age.")
        return
    policy = subject.policy.signals.freshness
    times = [operation.at for operation, _ in subject.updates]
    rhythm = find_rhythm(times, policy.min_updates)
    anomalies: list[Anomaly] = []
    # When the next update is due, when it counts as overdue, and how late it ordinarily runs.
    limits = [(times[-1] + sla, times[-1] + sla, 0)] if sla else []
    if rhythm:
        grace = max(millis(policy.min_grace), int(policy.grace * rhythm.period), 2 * rhythm.jitter)
        limits.append((rhythm.dues[-1], rhythm.dues[-1] + grace, rhythm.jitter))
        for load, due, following in zip(rhythm.loads, rhythm.dues, rhythm.loads[1:], strict=False):
            if following > due + grace and following >= subject.since:
                anomalies.append(_late(subject, load, due, following))
    if not limits:
        if not rows_dated:
            yield unknown(subject.urn, Kind.FRESHNESS, "Its updates show no rhythm, so their age says nothing.")
        return
    last = times[-1]
    ingested = _ingested_at(subject)
    due, overdue, jitter = min(limits, key=lambda limit: limit[1])
    status: Status = "ok"
    reason = ""
    if subject.at > overdue:
        if ingested > due + jitter:
            status = "anomalous"
            anomalies.append(_late(subject, last, due, None))
        else:
            status = "unknown"
            reason = (
                f"The catalog is behind: an update was due at {spoken(due)}, "
                f"but DataHub last ingested it at {spoken(ingested)}."
            )
    signal = Signal(
        asset=subject.urn,
        kind=Kind.FRESHNESS,
        nature=Kind.FRESHNESS,
        status=status,
        oks=tuple(rhythm.loads if rhythm else times),
        ok_until=subject.at if status == "ok" else due,
        seen_at=last,
        anomalies=tuple(anomalies),
        evidence=_cite(subject, last, due, f"its next update is due at {spoken(due)}") if status == "ok" else None,
        reason=reason,
    )
    if subject.plotter:
        _plot(subject.plotter, signal, [*(rhythm.dues[:-1] if rhythm else ()), due], subject.at)
    yield signal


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


def _late(subject: Subject, last: int, due: int, arrived: int | None) -> Anomaly:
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
        evidence=(_cite(subject, last, due, f"the update due at {spoken(due)} {lateness}"),),
    )


def _cite(subject: Subject, last: int, due: int, remark: str) -> Evidence:
    return Evidence(
        asset=subject.urn,
        source="operation",
        field="lastUpdatedTimestamp",
        observed=iso(last),
        expected=f"another update by {iso(due)}",
        reproduce=show_operations(subject.updates[-1][1]),
        summary=f"{name_of(subject.urn)} was updated at {spoken(last)}; {remark}",
        at=iso(last),
    )
