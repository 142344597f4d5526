"""A cause is `certain` only if its failure is on record and each input was examined for that very fault."""

from lineage.core.graph import ANY, Trace
from lineage.core.kinds import Kind
from lineage.diagnosis import timing
from lineage.signals.findings import Findings, is_informative
from lineage.signals.registry import COLUMN_KINDS
from lineage.signals.signal import Anomaly, Signal


def is_certain(findings: Findings, origin: Anomaly) -> bool:
    graph = findings.graph
    if not graph.snapshot.complete or origin.reported:
        return False
    # Unmatched keys can be the fault of either table, and the test does not say which.
    if origin.nature == Kind.JOIN_MISMATCH:
        return False
    trace = ANY if origin.column is None else Trace(origin.column, exact=True)
    sources = graph.sources(origin.asset, trace)
    return all(_was_examined(findings, source, source_trace, origin) for source, _, source_trace in sources)


def _was_examined(findings: Findings, urn: str, trace: Trace, origin: Anomaly) -> bool:
    if findings.was_skipped(urn):
        return False
    good = _current_good_signals(findings, urn, origin)
    if origin.kind == Kind.ASSERTION_FAILED:
        return any(_is_same_test(signal, trace, origin) for signal in good)
    if origin.kind == Kind.JOB_FAILED:
        # A run can fail on its input's schema as well as on its rows.
        return any(map(is_informative, good)) and _schema_was_seen(findings, urn, origin)
    if origin.kind == Kind.SCHEMA_CHANGE:
        return any(signal.kind == Kind.SCHEMA_CHANGE for signal in good) and _schema_was_seen(findings, urn, origin)
    return any(_measures_same(signal, trace, origin) for signal in good)


def _current_good_signals(findings: Findings, urn: str, origin: Anomaly) -> list[Signal]:
    signals = findings.signals(urn)
    return [signal for signal in signals if signal.status == "ok" and _is_current(findings, signal, origin)]


def _is_current(findings: Findings, signal: Signal, origin: Anomaly) -> bool:
    """Whether it saw the data that the asset went wrong on, or newer."""
    if signal.ok_until is not None:
        return True
    read = timing.reading(findings, origin)
    version = timing.latest(findings.builds[signal.asset], read.last)
    seen_at = signal.seen_at or 0
    if version is not None and read.known:
        return seen_at >= version
    if origin.last_good is None:
        return seen_at >= timing.surely_begun(findings, origin)
    return seen_at > (origin.last_good + origin.onset) // 2


def _is_same_test(signal: Signal, trace: Trace, origin: Anomaly) -> bool:
    if signal.kind != Kind.ASSERTION_FAILED or signal.test != origin.test:
        return False
    if origin.nature == Kind.DUPLICATES:
        return trace.rows or origin.column is None or signal.column == trace.column
    if origin.column is not None and signal.column != trace.column:
        return False
    if signal.rule is None or origin.rule is None:
        return True
    # A looser test passes on the very rows that fail this one.
    passed = signal.rule
    failed = origin.rule
    return (passed.values, passed.min, passed.max) == (failed.values, failed.min, failed.max)


def _measures_same(signal: Signal, trace: Trace, origin: Anomaly) -> bool:
    if origin.nature == Kind.FRESHNESS:
        return signal.nature == Kind.FRESHNESS and (signal.of_rows or not origin.of_rows)
    if origin.kind not in COLUMN_KINDS:
        return signal.kind == origin.kind
    if trace.rows:
        return signal.kind == Kind.VOLUME
    if signal.column != trace.column:
        return False
    return signal.kind == origin.kind or signal.nature == origin.nature == Kind.NULL_RATE


def _schema_was_seen(findings: Findings, urn: str, origin: Anomaly) -> bool:
    graph = findings.graph
    seen_at = max((history.ingested_at or 0 for history in graph.histories(graph.assets[urn])), default=0)
    return seen_at >= timing.surely_begun(findings, origin)
