"""Diagnosis: a snapshot and a policy in, a verdict with its evidence out."""

from collections.abc import Sequence
from difflib import get_close_matches

from lineage.core.graph import Graph
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import iso, span, spoken
from lineage.core.urns import column_name, name_of, names
from lineage.diagnosis.alerts import add_reports_upstream
from lineage.diagnosis.causes import Chain
from lineage.diagnosis.rejections import rejections
from lineage.diagnosis.result import Cause, Coverage, Diagnosis, Verdict
from lineage.diagnosis.symptoms import Symptoms, every_symptom, find_symptoms
from lineage.signals.findings import Findings, counts
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.signal import Signal

GHOSTS = {
    "deleted": "It is still linked, but was deleted from DataHub.",
    "missing": "It is linked, but was never ingested into DataHub.",
    "restricted": "The token may not read it.",
}
# Only these can carry signals, so only on these is the lack of one worth a line.
OBSERVABLE = ("dataset", "dataJob")
MOST_CITED = 20

# Why nothing can be told, and what would settle it.
Doubt = tuple[str, list[str]]


def diagnose(snapshot: Snapshot, policy: DiagnosisPolicy, column: str | None = None) -> Diagnosis:
    column = column_name(column) if column else None
    findings = Findings(Graph(snapshot), policy)
    add_reports_upstream(findings)
    misspelt = _no_such_column(findings, column)
    return _conclude(findings, Symptoms({}, []) if misspelt else find_symptoms(findings, column), column, misspelt)


def survey(snapshot: Snapshot, policy: DiagnosisPolicy) -> Diagnosis:
    """The causes of all that is wrong upstream, whether or not it has reached the root. A path ends where it shows."""
    findings = Findings(Graph(snapshot), policy)
    return _conclude(findings, every_symptom(findings), None, None)


def _conclude(findings: Findings, symptoms: Symptoms, column: str | None, doubt: Doubt | None) -> Diagnosis:
    snapshot = findings.graph.snapshot
    chain = Chain(findings, symptoms.anomalies)
    causes, coverage = chain.causes(), _coverage(findings)
    good = [] if causes else sorted(symptoms.good, key=lambda signal: -(signal.seen_at or 0))
    seen_at = good[0].seen_at if good else None
    name = name_of(snapshot.root)
    verdict: Verdict
    steps: Sequence[str] = ()
    if causes:
        verdict, summary = "cause_found", _blame(snapshot.root, causes)
    elif doubt := doubt or _doubt(findings, good, symptoms.unseen_since, coverage):
        verdict, (why, steps) = "inconclusive", doubt
        summary = f"Cannot tell whether {name} is healthy: {why}."
    else:
        verdict = "healthy"
        whose = "its own" if good[0].asset == snapshot.root else f"from {names(sorted({one.asset for one in good}))}"
        summary = f"{name} looks healthy. The newest evidence, {whose}, is {span(snapshot.at - (seen_at or 0))} old."
        summary += _reservation(findings)
    return Diagnosis(
        asset=snapshot.root,
        aliases=findings.graph.assets[snapshot.root].aliases,
        column=column,
        at=iso(snapshot.at),
        verdict=verdict,
        summary=summary,
        causes=tuple(causes),
        rejected=tuple(rejections(chain)),
        evidence=tuple(signal.evidence for signal in good[:MOST_CITED] if signal.evidence),
        evidence_at=None if seen_at is None else iso(seen_at),
        next_steps=tuple(steps),
        coverage=coverage,
        snapshot=snapshot.digest(),
    )


def _blame(root: str, causes: Sequence[Cause]) -> str:
    def one(cause: Cause) -> str:
        column = f" (column {cause.column})" if cause.column else ""
        return f"{cause.kind.label} in {name_of(cause.asset)}{column}"

    name, first = name_of(root), causes[0]
    if len(causes) > 1:
        more = f"; and {len(causes) - 3} more" if len(causes) > 3 else ""
        return f"{name} has {len(causes)} causes: {'; '.join(map(one, causes[:3]))}{more}."
    since = f"since {first.onset[:16].replace('T', ' ')} UTC"
    if first.path == (root,):
        return f"The problem starts here: {one(first)}, {since}."
    if first.path[-1] != root:
        return f"Upstream of {name}: {one(first)}, {since}."
    return f"{name} is affected by the {one(first)}, {since}."


def _reservation(findings: Findings) -> str:
    """What a reader of `healthy` would still want to know."""
    root = findings.graph.snapshot.root
    if any(probe.failure for probe in findings.graph.probes(root)):
        return " Its table could not be probed."
    inputs = findings.graph.inputs(root)
    odd = [urn for urn in inputs if any(one.status == "anomalous" and counts(one) for one in findings.signals(urn))]
    return f" An anomaly in {names(odd)} has not shown in it." if odd else ""


def _no_such_column(findings: Findings, column: str | None) -> Doubt | None:
    """A misspelt column has no anomalies, and must not pass for a healthy one."""
    root = findings.graph.snapshot.root
    known = {one.name for one in findings.graph.assets[root].columns}
    if column is None or not known or findings.graph.had_column(root, column):
        return None
    if any(signal.column == column for signal in findings.signals(root)):
        return None
    near = get_close_matches(column, sorted(known), 1)
    return f"DataHub lists no column {column} for it", [f"Did you mean {near[0]}?" if near else "Ask without a column."]


def _doubt(findings: Findings, good: Sequence[Signal], unseen_since: int | None, coverage: Coverage) -> Doubt | None:
    """Why the absence of symptoms proves nothing, and what would settle it."""
    snapshot = findings.graph.snapshot
    if not snapshot.complete:
        return "the walk upstream was cut off", ["Close the gaps listed under coverage, then diagnose again."]
    if unseen_since is not None:
        why = f"the catalog is behind, and has seen nothing since an update fell due at {spoken(unseen_since)}"
        return why, ["Run DataHub's ingestion, then diagnose again."]
    if not good:
        why = (
            f"nothing that speaks for it was observed ({coverage.inspected} of {coverage.assets} assets have a signal)"
        )
        return why, [
            "Ingest runs, assertion results, operations or profiles for this asset or its parents.",
            "`headwater doctor --catalog` names the recipe setting for each.",
        ]
    seen_at = max(signal.seen_at or 0 for signal in good)
    # An alert that gives no time is answered by evidence after which no update has fallen due.
    current = any(signal.ok_until == snapshot.at for signal in good)
    own = [report for report in snapshot.reports if report.asset == snapshot.root]
    times = [report.at or (0 if current else report.received_at) for report in own]
    if (alerted := min(max(times, default=0), snapshot.at)) > seen_at:
        why = f"the newest evidence, from {spoken(seen_at)}, is older than the alert, from {spoken(alerted)}"
        return why, ["Run its checks or DataHub's ingestion, then diagnose again."]
    return None


def _coverage(findings: Findings) -> Coverage:
    graph = findings.graph
    gaps, inspected = set(graph.snapshot.gaps), 0
    for asset in graph.assets.values():
        signals = findings.signals(asset.urn)
        gaps.update(Gap(asset.urn, signal.reason) for signal in signals if signal.status == "unknown")
        inspected += findings.is_observed(asset.urn)
        if asset.presence != "present":
            gaps.add(Gap(asset.urn, GHOSTS[asset.presence]))
        elif asset.type in OBSERVABLE and not any(counts(signal) or signal.reason for signal in signals):
            gaps.add(Gap(asset.urn, "DataHub has no signal for it."))
    for loop in graph.loops():
        through = f", through {names(loop[1:])}" if len(loop) > 1 else ""
        gaps.add(Gap(loop[0], f"Its lineage loops back to itself{through}."))
    return Coverage(
        assets=len(graph.assets), inspected=inspected, complete=graph.snapshot.complete, gaps=tuple(sorted(gaps))
    )
