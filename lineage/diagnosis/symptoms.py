"""What there is to explain: the asset's own anomalies, or else those of its ancestors that could have reached it."""

from collections.abc import Iterator, Sequence

import msgspec

from lineage.core.graph import ANY, ROWS, Trace
from lineage.core.walk import Walk, without_loops
from lineage.diagnosis.alerts import reported_anomalies
from lineage.diagnosis.exposure import Exposure, could_reach, exposure_to_inputs
from lineage.signals.findings import Findings, is_informative
from lineage.signals.registry import CAUSE_KINDS
from lineage.signals.signal import Anomaly, Signal


class Symptoms(msgspec.Struct, frozen=True):
    # Each with its path down to the asset asked about.
    anomalies: dict[Anomaly, tuple[str, ...]]
    # The good signals of the asset, or of the nearest ancestors that have any.
    good: list[Signal]
    # When an update of one of those fell due, if nothing has been seen of it since.
    unseen_since: int | None = None
    # The asset and the ancestors that were asked for good signals, whether or not they had any.
    witnesses: frozenset[str] = frozenset()


def find_symptoms(findings: Findings, column: str | None) -> Symptoms:
    snapshot = findings.graph.snapshot
    trace = ANY if column is None else Trace(column, exact=True)
    if own := _own_anomalies(findings, trace):
        symptoms = Symptoms({anomaly: without_loops((anomaly.asset, snapshot.root)) for anomaly in own}, [])
    else:
        start = Exposure(snapshot.root, trace, to_stale_rows=bool(snapshot.probes))
        symptoms = _AncestorSearch(findings).run(start)
    for anomaly in reported_anomalies(findings, column, explained=bool(symptoms.anomalies)):
        symptoms.anomalies[anomaly] = without_loops((anomaly.asset, snapshot.root))
    return symptoms


def every_symptom(findings: Findings) -> Symptoms:
    """Every anomaly that is still going on, anywhere in the graph."""
    assets = findings.graph.assets
    current = filter(_is_current, findings.all_anomalies())
    good = [signal for urn in assets for signal in findings.signals(urn) if _is_good(signal)]
    return Symptoms({anomaly: (anomaly.asset,) for anomaly in current}, good, witnesses=frozenset(assets))


def _own_anomalies(findings: Findings, trace: Trace) -> list[Anomaly]:
    """If a column was asked about and has anomalies, those of the whole table are left out."""
    current = filter(_is_current, findings.anomalies(findings.graph.snapshot.root))
    relevant = [anomaly for anomaly in current if trace.covers(anomaly.confined_to)]
    on_a_column = [anomaly for anomaly in relevant if anomaly.column is not None]
    return on_a_column if trace.exact and on_a_column else relevant


def _is_current(anomaly: Anomaly) -> bool:
    return anomaly.ended is None and anomaly.kind in CAUSE_KINDS


def _is_good(signal: Signal) -> bool:
    return signal.status == "ok" and is_informative(signal)


class _AncestorSearch:
    """Walks upstream from an asset that shows no anomaly, for as long as a fault could have come unnoticed."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.graph = findings.graph
        self.reaching: list[tuple[Exposure, Anomaly]] = []
        self.good: list[Signal] = []
        self.witnesses: set[str] = set()
        self.unseen_due_times: list[int] = []

    def run(self, start: Exposure) -> Symptoms:
        walk = Walk([start], self._visit, Exposure.key)
        paths: dict[Anomaly, tuple[str, ...]] = {}
        for exposure, anomaly in self.reaching:
            way_down = (urn for step in walk.back_from(exposure) for urn in (step.asset, step.via) if urn)
            paths.setdefault(anomaly, without_loops((anomaly.asset, *way_down)))
        # An asset can be visited more than once.
        good = list({id(signal): signal for signal in self.good}.values())
        return Symptoms(paths, good, min(self.unseen_due_times, default=None), frozenset(self.witnesses))

    def _visit(self, exposure: Exposure) -> Iterator[Exposure]:
        if anomalies := self._reaching_anomalies(exposure):
            self.reaching += [(exposure, anomaly) for anomaly in anomalies]
            return
        if not exposure.is_writing_job:
            good = self._good_signals(exposure)
            if exposure.is_nearest_observed:
                self._add_witness(exposure.asset, good)
            exposure = exposure_to_inputs(self.findings, exposure, good)
        if exposure.is_open:
            yield from self._parents(exposure)

    def _reaching_anomalies(self, exposure: Exposure) -> list[Anomaly]:
        if exposure.asset == self.graph.snapshot.root:
            return []
        anomalies = list(self.findings.anomalies(exposure.asset))
        if exposure.is_writing_job:
            # Its failed runs are reported on the datasets that it writes, and are judged there.
            anomalies = [anomaly for anomaly in anomalies if anomaly.asset == exposure.asset]
        return [anomaly for anomaly in anomalies if could_reach(self.findings, anomaly, exposure)]

    def _good_signals(self, exposure: Exposure) -> list[Signal]:
        if self.findings.was_skipped(exposure.asset):
            return []
        signals = self.findings.signals(exposure.asset)
        return [signal for signal in signals if _is_good(signal) and exposure.trace.covers(signal.column)]

    def _add_witness(self, urn: str, good: Sequence[Signal]) -> None:
        self.good += good
        self.witnesses.add(urn)
        last_seen = max((signal.seen_at or 0 for signal in good), default=0)
        for signal in self.findings.signals(urn):
            # Freshness is `unknown`, and good only until its due time, when the catalog is behind.
            if signal.status == "unknown" and signal.ok_until and signal.ok_until > last_seen:
                self.unseen_due_times.append(signal.ok_until)

    def _parents(self, exposure: Exposure) -> Iterator[Exposure]:
        is_dataset = not self.graph.is_job(exposure.asset)
        for job in filter(self.graph.is_job, self.graph.parents(exposure.asset)):
            yield exposure._replace(asset=job, trace=ROWS, via=None, is_writing_job=is_dataset)
        if not exposure.is_writing_job:
            for source, via, trace in self.graph.sources(exposure.asset, exposure.trace):
                yield exposure._replace(asset=source, trace=trace, via=via)
