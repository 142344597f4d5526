"""Tracing a batch of alerts upstream to their root causes, in one read of DataHub."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from incidents.alerts.services.asset_matching import AssetNames, resolve_all
from incidents.alerts.services.evidence import as_reports
from incidents.diagnosis.services.memory import open_investigator
from incidents.models import Alert
from incidents.policy import Policy
from incidents.recalls.services.relations import is_in_other_schema
from lineage.core.errors import CatalogUnavailable, LineageError
from lineage.core.observations import Report
from lineage.core.snapshot import Snapshot
from lineage.core.times import now
from lineage.core.urns import name_of
from lineage.diagnosis.engine import diagnose
from lineage.gateways.datahub.snapshots.upstream import Upstreams
from lineage.gateways.diagnosis.investigator import Investigator

# Alerts about further assets stay new, for the next batch.
MAX_ASSETS_PER_BATCH = 1000


class Trace(Struct, frozen=True):
    """The alerts on one asset and column, and what was found upstream of it."""

    alerts: list[Alert]
    asset: str
    # The URNs of the assets at fault. Empty if no cause was found.
    causes: list[str]
    snapshot: Snapshot


@dataclass
class TracedBatch:
    traces: list[Trace] = field(default_factory=list)
    # dbt alerts from a run on another table than the one in the catalog, each with a sentence that says so.
    development_runs: dict[Alert, str] = field(default_factory=dict)
    # Alerts whose asset was not found, or could not be traced.
    failures: dict[Alert, LineageError] = field(default_factory=dict)


def trace_alerts(policy: Policy, alerts: Mapping[Alert, AssetNames]) -> TracedBatch:
    """Also sets `urn` on each alert whose asset is found. Raises if DataHub cannot be read."""
    batch = TracedBatch()
    if not alerts:
        return batch
    to_resolve = list(dict.fromkeys(asset.names for asset in alerts.values()))[:MAX_ASSETS_PER_BATCH]
    with open_investigator(policy) as investigator:
        resolved = resolve_all(investigator.catalog, to_resolve)
        urns: dict[Alert, str] = {}
        for alert, asset in alerts.items():
            urn_or_error = resolved.get(asset.names)
            if isinstance(urn_or_error, LineageError):
                batch.failures[alert] = urn_or_error
            elif urn_or_error:
                urns[alert] = urn_or_error
        if not urns:
            return batch

        roots = list(dict.fromkeys(urn for urn in resolved.values() if isinstance(urn, str)))
        upstreams = Upstreams(investigator.catalog, roots, at=now(), policy=policy.signals, related=True)
        by_asset_and_column: dict[tuple[str, str], list[Alert]] = defaultdict(list)
        for alert, urn in urns.items():
            table = upstreams.assets[urn]
            relation = alerts[alert].relation
            if is_in_other_schema(relation, table.urns):
                reason = f"It is from a development run: on {relation}, not on {name_of(table.urn)}."
                batch.development_runs[alert] = reason
            else:
                alert.urn = table.urn
                by_asset_and_column[alert.urn, alert.column.casefold()].append(alert)

        _trace_groups(policy, investigator, upstreams, by_asset_and_column, batch)
    return batch


def _trace_groups(
    policy: Policy,
    investigator: Investigator,
    upstreams: Upstreams,
    by_asset_and_column: Mapping[tuple[str, str], list[Alert]],
    batch: TracedBatch,
) -> None:
    """Diagnoses each asset and column once, and adds its trace or its failure to `batch`."""
    # The alerts of a batch are evidence for each other: one that fired upstream may be the cause.
    firing = [alert for alerts in by_asset_and_column.values() for alert in alerts if not alert.ended]
    reports = as_reports((alert, alert.urn) for alert in firing)
    for (urn, column), alerts in by_asset_and_column.items():
        try:
            snapshot = _add_evidence(investigator, upstreams.snapshot(urn), alerts, reports)
            snapshot = investigator.examine(snapshot, column)
        except CatalogUnavailable:
            raise
        except LineageError as error:
            batch.failures |= dict.fromkeys(alerts, error)
            continue
        causes = [cause.asset for cause in diagnose(snapshot, policy.diagnosis, column).causes]
        batch.traces.append(Trace(alerts, urn, causes, snapshot))


def _add_evidence(
    investigator: Investigator, snapshot: Snapshot, alerts: Sequence[Alert], reports: Sequence[Report]
) -> Snapshot:
    """Adds the newest complaint and the batch's reports, except those about other columns of the alerts' own asset."""
    own_ids = {str(alert.pk) for alert in alerts}
    relevant = [report for report in reports if report.asset != alerts[0].urn or report.reference in own_ids]
    complaint = next((alert.complaint for alert in reversed(alerts) if alert.complaint), None)
    return replace(investigator.add_remembered(snapshot, relevant), complaint=complaint)
