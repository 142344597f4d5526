"""For a recall: measures how wrong each held table is.

The causes are investigated again first, so that the SQL that undoes them fits today's rows.
"""

from collections.abc import Sequence

from lineage.core.complaints import Complaint
from lineage.core.errors import AssetUnknown
from lineage.core.graph import Graph
from lineage.core.snapshot import Snapshot, make_snapshot
from lineage.core.urns import name_of
from lineage.diagnosis.faults import was_investigated
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.scope import holder_of, scope_above
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.investigation.asker import replay_answers
from lineage.investigation.engine import investigate
from lineage.investigation.harm.measurement import measure_table
from lineage.investigation.harm.result import Harm, unmeasured
from lineage.investigation.outcome import Outcome
from lineage.signals.findings import Findings
from lineage.signals.subject import Subject

# A table takes about four queries, and all of them together have the budget of one diagnosis.
MAX_MEASURED_TABLES = 30
CANNOT_UNDO = "The cause has no effect on record that can be undone in SQL."
CAUSE_NOT_FOUND = (
    "A new investigation did not find the cause again, so it could not be undone. It may have been repaired."
)
TOO_MANY_TABLES = f"Only {MAX_MEASURED_TABLES} tables are measured at once, the most severe first."
IN_OTHER_WAREHOUSE = "It is in another warehouse than the number that was investigated."
NOT_IN_CATALOG = "DataHub no longer has it."


def measure_tables(
    reader: Investigator, diagnosis: Diagnosis, complaint: Complaint | None, urns: Sequence[str], progress: Progress
) -> dict[str, Harm]:
    """`urns` are tables in listed warehouses, the most important first. Those that store no rows are left out."""
    at = reader.clock()
    if not any(was_investigated(cause) and cause.effect for cause in diagnosis.causes):
        return dict.fromkeys(urns, unmeasured(CANNOT_UNDO, at))
    progress(f"Investigating {name_of(diagnosis.asset)} again")
    outcome = _reinvestigate(reader, diagnosis, complaint, at, progress)
    if outcome is None:
        return dict.fromkeys(urns, unmeasured(CAUSE_NOT_FOUND, at))
    harms = dict.fromkeys(urns[MAX_MEASURED_TABLES:], unmeasured(TOO_MANY_TABLES, at))
    return harms | _measure(reader, diagnosis, outcome, urns[:MAX_MEASURED_TABLES], progress)


def _reinvestigate(
    reader: Investigator, diagnosis: Diagnosis, complaint: Complaint | None, at: int, progress: Progress
) -> Outcome | None:
    """The outcome that measured the most causes. A dashboard has one outcome for each of its tables."""
    try:
        snapshot, _ = reader.diagnose(
            diagnosis.asset, at=at, column=diagnosis.column, complaint=complaint, progress=progress
        )
    except AssetUnknown:
        return None
    inquiry = snapshot.inquiry
    if inquiry is None:
        return None
    findings = Findings(Graph(snapshot), reader.policy)
    outcomes = investigate(findings.graph, reader.policy, inquiry, findings.builds, replay_answers(inquiry.answers))
    causes = {cause.asset for cause in diagnosis.causes}
    useful = [outcome for outcome in outcomes if causes & outcome.measured.keys()]
    return max(useful, key=lambda outcome: len(causes & outcome.measured.keys()), default=None)


def _measure(
    reader: Investigator, diagnosis: Diagnosis, outcome: Outcome, urns: Sequence[str], progress: Progress
) -> dict[str, Harm]:
    pipeline = outcome.pipeline
    assert pipeline is not None
    at = pipeline.graph.snapshot.at
    graph = _read_upstream_graph(reader, pipeline.graph.snapshot, urns)
    warehouse = holder_of(graph.assets[outcome.asset], reader.warehouses)
    assert warehouse is not None
    tables, harms = _split_measurable(reader, graph, urns, warehouse, at)
    scope = scope_above(graph, reader.warehouses, warehouse, [(urn, None) for urn in tables])
    causes = {cause.asset: outcome.measured.get(cause.asset) for cause in diagnosis.causes}
    with reader.open_queries(graph, scope) as (inquiry, ask):
        pipeline.extend(graph, inquiry, tables, _last_build_times(reader, graph))
        for position, urn in enumerate(tables, 1):
            progress(f"Measuring how wrong each table is: {position} of {len(tables)}")
            harms[urn] = measure_table(pipeline, reader.policy, urn, causes, ask)
    return harms


def _split_measurable(
    reader: Investigator, graph: Graph, urns: Sequence[str], warehouse: WarehousePolicy, at: int
) -> tuple[list[str], dict[str, Harm]]:
    """The tables that are in this warehouse, and why the others cannot be measured."""
    skipped = {urn: unmeasured(NOT_IN_CATALOG, at) for urn in urns if urn not in graph.assets}
    holders = {urn: holder_of(graph.assets[urn], reader.warehouses) for urn in urns if urn in graph.assets}
    tables = []
    for urn, holder in holders.items():
        if holder == warehouse:
            tables.append(urn)
        elif holder is not None:
            skipped[urn] = unmeasured(IN_OTHER_WAREHOUSE, at)
    return tables, skipped


def _read_upstream_graph(reader: Investigator, investigated: Snapshot, urns: Sequence[str]) -> Graph:
    """Adds the whole upstream of each table: computing it also takes inputs that the cause never reached."""
    parts = [investigated]
    seen = {asset.urn for asset in investigated.assets}
    for urn in urns:
        if urn in seen:
            continue
        try:
            part = reader.observe(urn, at=investigated.at)
        except AssetUnknown:
            continue
        parts.append(part)
        seen.update(asset.urn for asset in part.assets)
    return _merge_graphs(parts)


def _merge_graphs(parts: Sequence[Snapshot]) -> Graph:
    snapshot = make_snapshot(
        root=parts[0].root,
        at=parts[0].at,
        assets={asset.urn: asset for part in parts for asset in part.assets}.values(),
        edges=(edge for part in parts for edge in part.edges),
        column_edges=(edge for part in parts for edge in part.column_edges),
        histories={history.urn: history for part in parts for history in part.histories}.values(),
    )
    return Graph(snapshot)


def _last_build_times(reader: Investigator, graph: Graph) -> dict[str, int]:
    builds = {urn: Subject(asset, graph, reader.policy).builds for urn, asset in graph.assets.items()}
    return {urn: times[-1] for urn, times in builds.items() if times}
