"""What an alert reports is evidence, until the catalog shows the same or something newer."""

from collections import defaultdict
from collections.abc import Iterator

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Report
from lineage.core.reproduce import show_alert
from lineage.core.times import iso, spoken
from lineage.diagnosis.kinds import VALUE_SIGNALS
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly, Signal


def add_reports_upstream(findings: Findings) -> None:
    """An alert on an ancestor can explain a symptom before DataHub has ingested anything about it."""
    snapshot, by_asset = findings.graph.snapshot, defaultdict(list)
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


def reported_anomalies(findings: Findings, column: str | None, *, explained: bool) -> Iterator[Anomaly]:
    """`explained` says that the catalog shows symptoms already; an alert that names no kind of fault adds none then."""
    snapshot = findings.graph.snapshot
    return _anomalies(
        findings, snapshot.root, [one for one in snapshot.reports if one.asset == snapshot.root], column, explained
    )


def _anomalies(
    findings: Findings, urn: str, told: list[Report], column: str | None, explained: bool
) -> Iterator[Anomaly]:
    snapshot = findings.graph.snapshot
    groups: dict[tuple[Kind, str | None], list[Report]] = {}
    for report in sorted(told, key=_time):
        if report.kind not in (None, Kind.USAGE) and report.kind and _time(report) <= snapshot.at:
            on_column = report.kind in (*VALUE_SIGNALS, Kind.ASSERTION_FAILED, Kind.SCHEMA_CHANGE)
            groups.setdefault((report.kind, (report.column or column) if on_column else None), []).append(report)
    for (kind, on), reports in groups.items():
        signals = [signal for signal in findings.signals(urn) if _is_about(signal, kind, on)]
        if any(signal.status == "anomalous" for signal in signals) or (explained and kind == Kind.ASSERTION_FAILED):
            continue
        last_good = max((at for signal in signals for at in signal.oks), default=None)
        if standing := [report for report in reports if last_good is None or _time(report) >= last_good]:
            yield Anomaly(
                asset=urn,
                kind=kind,
                nature=kind,
                column=on,
                onset=_time(standing[0]),
                last_good=last_good,
                last_bad=_time(standing[-1]),
                evidence=(_cite(standing[-1], kind, on),),
                of_rows=kind == Kind.FRESHNESS,
                reported=True,
            )


def _time(report: Report) -> int:
    """A sender's clock may run ahead of ours."""
    return min(report.at or report.received_at, report.received_at)


def _is_about(signal: Signal, kind: Kind, column: str | None) -> bool:
    return kind in (signal.kind, signal.nature) and column in (None, signal.column)


def _cite(report: Report, kind: Kind, column: str | None) -> Evidence:
    title = f": {report.title}" if report.title else ""
    return Evidence(
        asset=report.asset,
        source="alert",
        field=column or "kind",
        observed=kind.value,
        expected="no alert",
        reproduce=show_alert(report.reference),
        summary=f"An alert reported this ({kind.label}) at {spoken(_time(report))}{title}",
        at=iso(_time(report)),
        url=report.url or None,
    )
