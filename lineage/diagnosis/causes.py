"""From symptoms to causes: the anomalies that explain a symptom, or are one, and that nothing upstream explains."""

from collections import defaultdict
from itertools import pairwise

from lineage.core.kinds import Kind
from lineage.core.times import iso
from lineage.core.walk import Walk, components, without_loops
from lineage.diagnosis import timing
from lineage.diagnosis.changes import find_coinciding_change
from lineage.diagnosis.confidence import is_certain
from lineage.diagnosis.links import Explainer, Link
from lineage.diagnosis.result import Cause
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly


class Chain:
    """The symptoms and all that explains them."""

    def __init__(self, findings: Findings, symptoms: dict[Anomaly, tuple[str, ...]]) -> None:
        self.findings = findings
        self.explainer = Explainer(findings)
        self.links: dict[Anomaly, list[Link]] = {}
        self._symptoms = symptoms
        self._walk = Walk(symptoms, self._explain)
        # The earliest of the origins that each anomaly goes back to.
        self.origin_of: dict[Anomaly, Anomaly] = {}
        self.origins: list[Anomaly] = []
        for group in components(self.links, self._explanations):
            explanations = [upstream for member in group for upstream in self._explanations(member)]
            upstream_origins = [self.origin_of[upstream] for upstream in explanations if upstream in self.origin_of]
            # Anomalies that explain each other around a loop entered it at the earliest.
            origin = min(upstream_origins or group, key=self._earliest_first)
            if not upstream_origins:
                self.origins.append(origin)
            self.origin_of.update(dict.fromkeys(group, origin))

    def _explain(self, anomaly: Anomaly) -> list[Anomaly]:
        self.links[anomaly] = self.explainer.explain(anomaly)
        return self._explanations(anomaly)

    def _explanations(self, anomaly: Anomaly) -> list[Anomaly]:
        return [link.upstream for link in self.links[anomaly]]

    def _earliest_first(self, anomaly: Anomaly) -> tuple[object, ...]:
        begun = timing.surely_begun(self.findings, anomaly)
        return begun, anomaly.onset, anomaly.asset, anomaly.kind.rank, anomaly.column or ""

    def causes(self) -> list[Cause]:
        """One for each asset: those that account for more of the anomalies first, then the certain, then the older."""
        by_asset: dict[str, list[Anomaly]] = defaultdict(list)
        for origin in sorted(self.origins, key=_most_telling_first):
            by_asset[origin.asset].append(origin)
        consequences: dict[str, list[Anomaly]] = defaultdict(list)
        for anomaly, origin in self.origin_of.items():
            consequences[origin.asset].append(anomaly)
        causes = [self._cause(origins, consequences[asset]) for asset, origins in by_asset.items()]
        return sorted(
            causes, key=lambda cause: (-len(consequences[cause.asset]), cause.confidence, cause.onset, cause.asset)
        )

    def _cause(self, origins: list[Anomaly], consequences: list[Anomaly]) -> Cause:
        first = origins[0]
        asset = self.findings.graph.assets[first.asset]
        shown = [
            *origins,
            *sorted((other for other in consequences if other.asset == first.asset), key=_most_telling_first),
        ]
        return Cause(
            asset=asset.urn,
            aliases=asset.aliases,
            column=first.column,
            kind=first.kind,
            onset=iso(first.onset),
            last_good=None if first.last_good is None else iso(first.last_good),
            confidence="certain" if is_certain(self.findings, first) else "probable",
            path=self._path(first),
            owners=asset.owners or (self.findings.graph.assets[first.job].owners if first.job else ()),
            domains=asset.domains,
            evidence=tuple(dict.fromkeys(item for anomaly in shown for item in anomaly.evidence)),
            change=find_coinciding_change(self.findings.graph, first, self.findings.policy.signals),
        )

    def _path(self, origin: Anomaly) -> tuple[str, ...]:
        chain = list(self._walk.back_from(origin))
        path = [origin.asset]
        for upstream, downstream in pairwise(chain):
            path.extend(next(link.path for link in self.links[downstream] if link.upstream is upstream)[1:])
        path.extend(self._symptoms[chain[-1]][1:])
        return without_loops(path)


def _most_telling_first(anomaly: Anomaly) -> tuple[object, ...]:
    """Measured before reported, then by kind; of one kind, a statistic before a failed test."""
    is_a_test = anomaly.kind == Kind.ASSERTION_FAILED
    return anomaly.reported, anomaly.nature.rank, is_a_test, anomaly.onset, anomaly.column or ""
