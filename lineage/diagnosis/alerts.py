"""What an alert reports is evidence, until the catalog shows the same or something newer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Report, Rule
from lineage.core.reproduce import show_alert
from lineage.core.times import HOUR, iso, spoken
from lineage.diagnosis import timing
from lineage.diagnosis.kinds import LATE, VALUE_SIGNALS
from lineage.signals.assertions import expected_of, is_about_another_table, nature_of
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly, Signal


def add_reports_upstream(findings: Findings) -> None:
    """An alert on an ancestor can explain a symptom before DataHub has ingested anything about it."""
    snapshot = findings.graph.snapshot
    by_asset = defaultdict(list)
    for report in snapshot.reports:
        if report.asset != snapshot.root and report.asset in findings.graph.assets:
            by_asset[report.asset].append(report)
    for urn, reports in by_asset.items():
        explained = any(anomaly.ended is None for anomaly in findings.anomalies(urn))
        for one in list(_anomalies(findings, urn, reports, None, explained)):
            findings.add(
                Signal(
                    asset=urn,
                    kind=one.kind,
                    nature=one.nature,
                    column=one.column,
                    status="anomalous",
                    anomalies=(one,),
                    of_rows=one.of_rows,
                )
            )


def reported_anomalies(findings: Findings, column: str | None, *, explained: bool) -> list[Anomaly]:
    """`explained` says that the catalog shows symptoms already; an alert that names no kind of fault adds none then."""
    snapshot = findings.graph.snapshot
    own = [report for report in snapshot.reports if report.asset == snapshot.root]
    anomalies = list(_anomalies(findings, snapshot.root, own, column, explained))
    orphans = [anomaly for report in own for anomaly in _orphans_behind(findings, report)]
    return [*anomalies, *dict.fromkeys(orphans)]


def unanswered_reports(findings: Findings, good: Sequence[Signal]) -> Iterator[Report]:
    """Of an asset without symptoms, the alerts that nothing shows to be over. `good` are the signals that speak for it.

    One that names a kind of fault is a symptom until that signal is good again, so it is not among these. A failed
    check is the exception, as the check that passed since may be another.
    """
    snapshot = findings.graph.snapshot
    for report in snapshot.reports:
        if report.asset != snapshot.root:
            continue
        if _passed_since(findings, report):
            continue
        if is_about_another_table(report.rule, findings.graph.assets[report.asset]):
            yield report
        elif report.kind in (None, Kind.USAGE, Kind.ASSERTION_FAILED) or time_of(report) > snapshot.at:
            alerted = min(time_of(report), snapshot.at)
            if not any(_answers(findings, signal, report, alerted) for signal in good):
                yield report


def _answers(findings: Findings, signal: Signal, report: Report, alerted: int) -> bool:
    """A good signal answers an alert if it was bad at the time, or has seen the data that was written since."""
    if report.column not in (None, signal.column):
        return False
    if any(anomaly.onset <= alerted <= (anomaly.ended or alerted) for anomaly in signal.anomalies):
        return True
    # A run that succeeded on time says nothing of what it wrote.
    if signal.nature in LATE:
        return False
    seen_at = signal.seen_at or 0
    written = timing.latest(findings.builds[signal.asset], seen_at)
    # With no build on record, the checks that ran beside the failed one must not pass for later ones.
    return written >= alerted if written is not None else seen_at >= alerted + HOUR


def _anomalies(
    findings: Findings, urn: str, told: list[Report], column: str | None, explained: bool
) -> Iterator[Anomaly]:
    snapshot = findings.graph.snapshot
    groups: dict[tuple[Kind, str | None, Rule | None], list[Report]] = {}
    for report in sorted(told, key=time_of):
        if report.kind is None or report.kind == Kind.USAGE or time_of(report) > snapshot.at:
            continue
        if is_about_another_table(report.rule, findings.graph.assets[urn]) or _orphans_behind(findings, report):
            continue
        groups.setdefault((report.kind, _column_of(report, column), report.rule), []).append(report)
    for (kind, on, rule), reports in groups.items():
        signals = [signal for signal in findings.signals(urn) if _is_about(signal, kind, on, rule)]
        if any(signal.status == "anomalous" for signal in signals) or (explained and kind == Kind.ASSERTION_FAILED):
            continue
        last_good = max((at for signal in signals for at in signal.oks), default=None)
        if standing := [report for report in reports if last_good is None or time_of(report) >= last_good]:
            yield Anomaly(
                asset=urn,
                kind=kind,
                nature=nature_of(rule, kind),
                column=on,
                onset=time_of(standing[0]),
                last_good=last_good,
                last_bad=time_of(standing[-1]),
                evidence=(_cite(standing[-1], kind, on),),
                of_rows=kind == Kind.FRESHNESS,
                reported=True,
                rule=rule,
            )


def _column_of(report: Report, asked: str | None) -> str | None:
    if report.rule:
        return report.rule.columns[0] if len(report.rule.columns) == 1 else None
    on_column = report.kind in (*VALUE_SIGNALS, Kind.ASSERTION_FAILED, Kind.SCHEMA_CHANGE)
    return (report.column or asked) if on_column else None


def _tests_that_refer(findings: Findings, report: Report) -> Iterator[Signal]:
    """Other tables' `relationships` tests that the alert may be about, since DataHub files them on its asset too."""
    if report.kind != Kind.ASSERTION_FAILED:
        return
    asset = findings.graph.assets[report.asset]
    if report.rule and not is_about_another_table(report.rule, asset):
        return
    own_failures = (one for one in findings.anomalies(report.asset) if one.kind == Kind.ASSERTION_FAILED)
    if report.rule is None and any(failure.ended is None for failure in own_failures):
        return
    for history in findings.graph.histories(asset):
        for assertion in history.assertions:
            rule = assertion.rule
            if rule is None or not is_about_another_table(rule, asset):
                continue
            child = findings.asset_named(rule.child)
            if child is None or report.column not in (None, assertion.column, rule.parent_column, *rule.columns):
                continue
            yield from (signal for signal in findings.signals(child) if signal.rule == rule)


def _orphans_behind(findings: Findings, report: Report) -> list[Anomaly]:
    return [one for signal in _tests_that_refer(findings, report) for one in signal.anomalies if one.ended is None]


def _passed_since(findings: Findings, report: Report) -> bool:
    histories = findings.graph.histories(findings.graph.assets[report.asset])
    runs = (
        run for history in histories for one in history.assertions if _same(one.rule, report.rule) for run in one.runs
    )
    return any(run.outcome == "success" and time_of(report) < run.at <= findings.at for run in runs)


def time_of(report: Report) -> int:
    """An alert that gives no time counts from when it was received. A sender's clock may run ahead of ours."""
    return min(report.at or report.received_at, report.received_at)


def _is_about(signal: Signal, kind: Kind, column: str | None, rule: Rule | None) -> bool:
    """Another test that passes on the same column says nothing of the one that failed."""
    if rule and signal.rule:
        return _same(signal.rule, rule)
    return kind in (signal.kind, signal.nature) and column in (None, signal.column)


def _same(one: Rule | None, other: Rule | None) -> bool:
    """Tables go by several URNs, so only the test and its columns are compared."""
    return one is not None and other is not None and (one.type, one.columns) == (other.type, other.columns)


def _cite(report: Report, kind: Kind, column: str | None) -> Evidence:
    title = f": {report.title}" if report.title else ""
    return Evidence(
        asset=report.asset,
        source="alert",
        field=column or "kind",
        observed=kind.value,
        expected=expected_of(report.rule, "no alert"),
        reproduce=show_alert(report.reference),
        summary=f"An alert reported this ({kind.label}) at {spoken(time_of(report))}{title}",
        at=iso(time_of(report)),
        url=report.url or None,
    )
