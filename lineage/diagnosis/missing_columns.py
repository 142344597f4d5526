"""A run that fails on a missing column shows a change of schema, often before DataHub has ingested it."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.core.urns import column_name, name_of
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly, Signal

NAME = r"""([\w$."'`]+)"""
# As Postgres and Redshift, DuckDB, Snowflake, BigQuery and SQLite word it.
MISSING_COLUMN_ERRORS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        f"column {NAME} does not exist",
        f"referenced column {NAME} not found",
        f"does not have a column named {NAME}",
        f"invalid identifier {NAME}",
        f"unrecognized name: {NAME}",
        f"no such column: {NAME}",
    )
)


def missing_column(failure: Anomaly) -> str | None:
    """The column that a failed run could not find, if its error says."""
    if failure.kind != Kind.JOB_FAILED:
        return None
    for pattern in MISSING_COLUMN_ERRORS:
        if match := pattern.search(failure.evidence[0].summary):
            qualified = re.sub("[\"'`]", "", match[1]).rstrip(".")
            return column_name(qualified.rpartition(".")[2])
    return None


def add_missing_columns(findings: Findings, anomalies: Iterable[Anomaly]) -> None:
    for failure in list(anomalies):
        column = missing_column(failure)
        if column is None or failure.ended is not None:
            continue
        sources = [
            urn for urn in findings.graph.inputs(failure.asset) if _may_have_lost(findings, urn, column, failure)
        ]
        # With several, the error does not say which.
        if len(sources) == 1 and not _is_change_known(findings, sources[0], column):
            findings.add(_signal(sources[0], column, failure))


def _may_have_lost(findings: Findings, urn: str, column: str, failure: Anomaly) -> bool:
    """It had the column, and DataHub has not seen it there since the failure."""
    graph = findings.graph
    asset = graph.assets[urn]
    if not graph.had_column(urn, column):
        return False
    if all(other.name != column for other in asset.columns):
        return True
    seen_at = max((history.ingested_at or 0 for history in graph.histories(asset)), default=0)
    return 0 < seen_at < failure.onset


def _is_change_known(findings: Findings, urn: str, column: str) -> bool:
    changes = (anomaly for anomaly in findings.anomalies(urn) if anomaly.kind == Kind.SCHEMA_CHANGE)
    return any(change.column == column and change.ended is None for change in changes)


def _signal(urn: str, column: str, failure: Anomaly) -> Signal:
    kind = Kind.SCHEMA_CHANGE
    run = failure.evidence[0]
    evidence = replace(run, summary=f"{name_of(urn)} seems to have lost its column {column}. {run.summary}")
    anomaly = Anomaly(
        asset=urn,
        kind=kind,
        nature=kind,
        column=column,
        onset=failure.read_at or failure.onset,
        last_good=failure.last_good,
        last_bad=failure.last_bad,
        read_at=failure.read_at or failure.onset,
        evidence=(evidence,),
        reported=True,
    )
    return Signal(asset=urn, kind=kind, nature=kind, column=column, status="anomalous", anomalies=(anomaly,))
