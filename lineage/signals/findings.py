"""Every detector run over every asset of a graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.signals import (
    assertions,
    checks,
    distribution,
    freshness,
    newest_rows,
    null_rate,
    runs,
    schema,
    totals,
    usage,
    volume,
)
from lineage.signals.plots import Plot, Plotter
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.signal import Anomaly, Signal
from lineage.signals.subject import Subject

DETECTORS = (runs, assertions, checks, freshness, volume, null_rate, distribution, totals, schema, usage)


def own_signals(subject: Subject) -> list[Signal]:
    """All but the freshness of its rows, which is judged against its ancestors'."""
    return [signal for detector in DETECTORS for signal in detector.detect(subject)]


def counts(signal: Signal) -> bool:
    """Whether a signal makes its asset observed. Usage and an unchanged schema say nothing about the data."""
    if signal.kind == Kind.SCHEMA_CHANGE:
        return signal.status == "anomalous"
    return signal.status != "unknown" and signal.kind != Kind.USAGE


class Findings:
    def __init__(
        self,
        graph: Graph,
        policy: DiagnosisPolicy,
        *,
        only: Iterable[str] | None = None,
        plotter: Plotter | None = None,
    ) -> None:
        self.graph = graph
        self.policy = policy
        self.at = graph.snapshot.at
        self.builds: dict[str, tuple[int, ...]] = {}
        self.last_runs: dict[str, list[str]] = {}
        self._signals: dict[str, list[Signal]] = defaultdict(list)
        tables = {}
        for asset in graph.assets.values() if only is None else (graph.assets[urn] for urn in only):
            subject = Subject(asset, graph, policy, plotter)
            self.builds[asset.urn] = subject.builds
            self.last_runs[asset.urn] = [runs[-1].outcome for runs in subject.runs.values()]
            for signal in own_signals(subject):
                self._signals[asset.urn].append(signal)
                if signal.job and signal.job != asset.urn:
                    self._signals[signal.job].append(signal)
            if table := newest_rows.dated(subject):
                tables[asset.urn] = table
        for signal in list(newest_rows.detect_all(graph, tables, self._is_late)):
            self._signals[signal.asset].append(signal)

    def add(self, signal: Signal) -> None:
        self._signals[signal.asset].append(signal)

    def asset_named(self, urn: str) -> str | None:
        """The asset that has this URN or alias, if the snapshot holds it."""
        return self._by_alias.get(urn)

    @cached_property
    def _by_alias(self) -> dict[str, str]:
        return {urn: asset.urn for asset in self.graph.assets.values() for urn in asset.urns}

    def _is_late(self, urn: str) -> bool:
        return any(signal.nature == Kind.FRESHNESS and signal.status == "anomalous" for signal in self.signals(urn))

    def signals(self, urn: str) -> Sequence[Signal]:
        """A job's are those of its runs, although they are reported on what it writes."""
        return self._signals.get(urn, ())

    def anomalies(self, urn: str) -> Iterator[Anomaly]:
        return (anomaly for signal in self.signals(urn) for anomaly in signal.anomalies)

    def all_anomalies(self) -> Iterator[Anomaly]:
        return (anomaly for urn in self.graph.assets for anomaly in self.anomalies(urn) if anomaly.asset == urn)

    def is_observed(self, urn: str) -> bool:
        return any(counts(signal) for signal in self.signals(urn))

    def was_skipped(self, urn: str) -> bool:
        return "skipped" in self.last_runs[urn]


def plots_of(graph: Graph, policy: DiagnosisPolicy, evidence: Iterable[Evidence]) -> dict[Evidence, Plot]:
    """Runs the detectors again. Evidence that they do not repeat to the letter gets no plot."""
    wanted = set(evidence)
    plotter = Plotter(wanted)
    cited = {item.asset for item in wanted}
    # Probed tables are judged against each other.
    Findings(graph, policy, only=[urn for urn in graph.assets if urn in cited or graph.probes(urn)], plotter=plotter)
    return plotter.plots
