"""Diagnosis: a snapshot and a policy in, a verdict with its evidence out."""

from collections.abc import Sequence

from lineage.core.graph import Graph
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import DAY, iso, parse_time, span
from lineage.core.urns import column_name, name_of, names
from lineage.diagnosis.alerts import add_reports_upstream, reported_anomalies
from lineage.diagnosis.causes import Chain
from lineage.diagnosis.doubts import Doubt, Scrutiny, no_such_column
from lineage.diagnosis.investigated import with_investigation
from lineage.diagnosis.kinds import LATE
from lineage.diagnosis.missing_columns import add_missing_columns
from lineage.diagnosis.rejections import rejections
from lineage.diagnosis.result import Cause, Coverage, Diagnosis, Verdict
from lineage.diagnosis.symptoms import Symptoms, every_symptom, find_symptoms
from lineage.signals.findings import Findings, counts
from lineage.signals.policy import DiagnosisPolicy

GHOSTS = {
    "deleted": "It is still linked, but was deleted from DataHub.",
    "missing": "It is linked, but was never ingested into DataHub.",
    "restricted": "The token may not read it.",
}
# Only these can carry signals, so only on these is the lack of one worth a line.
OBSERVABLE = ("dataset", "dataJob")
MOST_CITED = 20
# A day's rows have been loaded this long after its start.
LOADED_WITHIN = 3 * DAY


def diagnose(snapshot: Snapshot, policy: DiagnosisPolicy, column: str | None = None) -> Diagnosis:
    column = column_name(column) if column else None
    findings = Findings(Graph(snapshot), policy)
    add_reports_upstream(findings)
    add_missing_columns(findings, [*findings.all_anomalies(), *reported_anomalies(findings, None, explained=False)])
    misspelt = no_such_column(findings, column)
    return _conclude(findings, Symptoms({}, []) if misspelt else find_symptoms(findings, column), column, misspelt)


def survey(snapshot: Snapshot, policy: DiagnosisPolicy) -> Diagnosis:
    """The causes of all that is wrong upstream, whether or not it has reached the root. A path ends where it shows."""
    findings = Findings(Graph(snapshot), policy)
    add_missing_columns(findings, findings.all_anomalies())
    return _conclude(findings, every_symptom(findings), None, None, is_survey=True)


def _conclude(
    findings: Findings, symptoms: Symptoms, column: str | None, doubt: Doubt | None, *, is_survey: bool = False
) -> Diagnosis:
    snapshot = findings.graph.snapshot
    chain = Chain(findings, symptoms.anomalies)
    causes = chain.causes()
    if causes and all(_came_too_late(snapshot, cause) for cause in causes):
        chain = Chain(findings, {})
        causes = []
    coverage = _coverage(findings)
    good = [] if causes else sorted(symptoms.good, key=lambda signal: -(signal.seen_at or 0))
    seen_at = good[0].seen_at if good else None
    name = name_of(snapshot.root)
    verdict: Verdict
    steps: Sequence[str] = ()
    scrutiny = Scrutiny(findings, symptoms, column)
    if causes:
        verdict = "cause_found"
        summary = _blame(snapshot.root, causes)
        if snapshot.complaint:
            summary += " How much of the complaint this explains was not measured."
    elif doubt := doubt or scrutiny.doubt():
        verdict = "inconclusive"
        summary = f"Cannot tell whether {name} is healthy: {doubt.why}."
        steps = doubt.steps
    else:
        verdict = "healthy"
        whose = "its own" if good[0].asset == snapshot.root else f"from {names(sorted({one.asset for one in good}))}"
        summary = f"{name} looks healthy. The newest evidence, {whose}, is {span(snapshot.at - (seen_at or 0))} old."
        summary = " ".join([summary, *scrutiny.reservations()])
    recorded = Diagnosis(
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
    return with_investigation(recorded, scrutiny, is_survey=is_survey)


def _blame(root: str, causes: Sequence[Cause]) -> str:
    def one(cause: Cause) -> str:
        column = f" (column {cause.column})" if cause.column else ""
        return f"{cause.kind.label} in {name_of(cause.asset)}{column}"

    name = name_of(root)
    first = causes[0]
    if len(causes) > 1:
        more = f"; and {len(causes) - 3} more" if len(causes) > 3 else ""
        return f"{name} has {len(causes)} causes: {'; '.join(map(one, causes[:3]))}{more}."
    since = f"since {first.onset[:16].replace('T', ' ')} UTC"
    if first.path == (root,):
        starts = "starts" if first.confidence == "certain" else "is first seen"
        return f"The problem {starts} here: {one(first)}, {since}."
    if first.path[-1] != root:
        return f"Upstream of {name}: {one(first)}, {since}."
    return f"{name} is affected by the {one(first)}, {since}."


def _came_too_late(snapshot: Snapshot, cause: Cause) -> bool:
    """A load that was still on time well after the days complained of cannot have spoilt them."""
    until = snapshot.complaint.until if snapshot.complaint else None
    if until is None or cause.last_good is None or cause.kind not in LATE:
        return False
    return parse_time(cause.last_good) > parse_time(until) + LOADED_WITHIN


def _coverage(findings: Findings) -> Coverage:
    graph = findings.graph
    gaps = set(graph.snapshot.gaps)
    inspected = 0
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
