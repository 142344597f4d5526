"""Why each anomaly that is not a cause was passed over."""

from collections.abc import Callable

from lineage.core.kinds import Kind
from lineage.core.times import iso, spoken
from lineage.core.urns import name_of
from lineage.core.walk import Walk
from lineage.diagnosis.causes import Chain
from lineage.diagnosis.result import Rejected
from lineage.signals.signal import Anomaly


def rejections(chain: Chain) -> list[Rejected]:
    """Those that the problem passed through come first."""
    findings = chain.findings
    shield_of = _shields(chain)
    reported = [
        anomaly for anomaly in chain.links if anomaly.reported and anomaly.asset == findings.graph.snapshot.root
    ]
    blamed = {origin.asset for origin in chain.origins}
    rejected = []
    for anomaly in [*findings.all_anomalies(), *reported]:
        origin = chain.origin_of.get(anomaly)
        if origin is not None and origin.asset == anomaly.asset and anomaly.asset in blamed:
            continue
        rejected.append(
            Rejected(
                asset=anomaly.asset,
                kind=anomaly.kind,
                column=anomaly.column,
                onset=iso(anomaly.onset),
                reason=_reason(chain, anomaly, shield_of),
                on_path=origin is not None,
                evidence=anomaly.evidence[:1],
            )
        )
    return sorted(rejected, key=lambda one: (not one.on_path, one.asset, one.kind.rank, one.column or "", one.onset))


def _reason(chain: Chain, anomaly: Anomaly, shield_of: Callable[[str], str | None]) -> str:
    if origin := chain.origin_of.get(anomaly):
        return f"It is a consequence of the {origin.kind.label} in {name_of(origin.asset)}."
    if anomaly.kind == Kind.USAGE:
        return "Usage is context, never a cause."
    if refusal := chain.explainer.refusals.get(anomaly):
        return refusal
    if anomaly.ended is not None:
        return f"It was over by {spoken(anomaly.ended)}, and explains no symptom."
    root = chain.findings.graph.snapshot.root
    if anomaly.asset == root:
        return "It is not on the column that was asked about."
    if not chain.links:
        return f"Nothing shows that it has reached {name_of(root)}."
    if shield := shield_of(anomaly.asset):
        return f"It lies upstream of {name_of(shield)}, which was good in the signal that went wrong."
    return "It explains no symptom: the problem is accounted for before the walk gets there."


def _shields(chain: Chain) -> Callable[[str], str | None]:
    """For an asset, the healthy one at which the walk towards it stopped."""
    graph = chain.findings.graph
    starts = [(stop, stop) for stop in chain.explainer.stops]
    walk = Walk(starts, lambda at: ((parent, at[1]) for parent in graph.parents(at[0])), key=lambda at: at[0])
    return {asset: shield for asset, shield in walk.visited if asset != shield}.get
