"""Profiles for the gate from the warehouse, where DataHub has none."""

import math

from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.probes import Probe
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import WEEK
from lineage.gate.comparison import Comparison
from lineage.gate.policy import Terms
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.policy import warehouse_for
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.queries import select
from lineage.gateways.warehouses.session import Session

# A deploy waits for these scans.
MAX_PROBED_TABLES = 20


def probe_for_baseline(investigator: Investigator, snapshot: Snapshot, terms: Terms) -> Snapshot:
    """Probes the tables nearest the model whose columns DataHub has not profiled in the last week."""
    comparison = Comparison(snapshot, snapshot, terms)
    unprofiled = [
        urn
        for urn, columns in comparison.columns.items()
        if columns
        and _profiled_columns(comparison.now, urn).isdisjoint(columns)
        and warehouse_for(investigator.warehouses, comparison.asset(urn))
    ]
    probed = _probe(investigator, snapshot, unprofiled[:MAX_PROBED_TABLES])
    probes = []
    gaps = set(probed.gaps)
    with Prober(investigator.catalog.limits, base=investigator.base) as prober:
        for probe in probed.probes:
            if probe.at != snapshot.at:
                probes.append(probe)
                continue
            try:
                probes.append(_with_deviations(investigator, prober, comparison, probe))
            except ProbeFailure as failure:
                probes.append(probe)
                gaps.add(Gap(probe.asset, f"A shift in its means cannot be seen. {failure}"))
    return replace(probed, probes=tuple(probes), gaps=tuple(sorted(gaps)))


def probe_for_check(investigator: Investigator, snapshot: Snapshot, baseline: Snapshot, terms: Terms) -> Snapshot:
    """Probes what the baseline probed, and the model still reads. Other probes would have nothing to compare with."""
    comparison = Comparison(baseline, snapshot, terms)
    tables = [now.urn for before, now in comparison.kept() if comparison.before.probes(before.urn)]
    return _probe(investigator, snapshot, tables)


def _profiled_columns(graph: Graph, urn: str) -> set[str]:
    profiles = [profile for history in graph.histories(graph.assets[urn]) for profile in history.profiles]
    recent = [profile for profile in profiles if profile.at >= graph.snapshot.at - WEEK]
    return {column.name for profile in recent for column in profile.columns}


def _probe(investigator: Investigator, snapshot: Snapshot, tables: list[str]) -> Snapshot:
    """A probe that failed becomes a gap. The gate compares whole tables, so their days are not kept."""
    probes = investigator.probe(snapshot, tables).probes
    failures = [Gap(probe.asset, f"It could not be probed. {probe.failure}") for probe in probes if probe.failure]
    # Its earlier probes go too, or the last of them would pass for today's.
    failed = {gap.asset for gap in failures}
    kept = [replace(probe, periods=()) for probe in probes if probe.asset not in failed]
    return replace(snapshot, probes=tuple(kept), gaps=tuple(sorted({*snapshot.gaps, *failures})))


def _with_deviations(investigator: Investigator, prober: Prober, comparison: Comparison, probe: Probe) -> Probe:
    """A mean's shift is measured in the baseline's standard deviations, which a probe leaves out."""
    used_columns = comparison.columns[probe.asset]
    means = {
        column.name: column.mean for column in probe.columns if column.name in used_columns and column.mean is not None
    }
    match = warehouse_for(investigator.warehouses, comparison.asset(probe.asset))
    if not (means and match):
        return probe
    warehouse = match[0]
    if not investigator.memory.spend(warehouse.name, 1, daily=warehouse.daily_probes):
        raise ProbeFailure(f"Today's budget of probes of {warehouse.name} is spent (daily_probes).")
    with prober.session(warehouse) as session:
        deviations = _deviations(session, probe, means)
    columns = [replace(column, stdev=deviations.get(column.name)) for column in probe.columns]
    return replace(probe, columns=tuple(columns))


def _deviations(session: Session, probe: Probe, means: dict[str, float]) -> dict[str, float]:
    """As the mean square about the known mean, since SQLite has no STDDEV."""
    assert probe.sql is not None
    quoted = dict(probe.sql.columns)
    squares = []
    for name, mean in means.items():
        # The square of an integer or a decimal could overflow.
        distance = f"({session.dialect.as_float.format(quoted[name])} - ({mean!r}))"
        squares.append(f"AVG({distance} * {distance})")
    [row] = session.scan(session.dialect.sql(select(squares, probe.sql.table, probe.sql.where)))
    variances = dict(zip(means, row, strict=True))
    return {
        name: float(f"{math.sqrt(variance):.9g}")
        for name, variance in variances.items()
        if variance is not None and math.isfinite(variance)
    }
