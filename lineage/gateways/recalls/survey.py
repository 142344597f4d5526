"""Everything that one round of a recall reads: what the causes reach now, and the signals of all of it."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from lineage.core.asset_rules import rule_for
from lineage.core.complaints import Complaint
from lineage.core.evidence import Recomputation
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.observations import KnownIncident
from lineage.core.snapshot import Snapshot, make_snapshot
from lineage.core.times import LATEST
from lineage.diagnosis.faults import checks_that_see
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.gateways.datahub.consumers import read_downstream
from lineage.gateways.datahub.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.blast_radius import radius_of_cause
from lineage.gateways.recalls.recomputing import recompute_tables
from lineage.gateways.recalls.reinvestigating import investigate_again
from lineage.impact.parents import affected_parents
from lineage.impact.result import Impact, combine
from lineage.proof.case import Contamination, Held, Reinvestigation
from lineage.proof.dbt_runs import recorded_runs
from lineage.proof.engine import verify
from lineage.proof.rechecks import is_declared
from lineage.proof.result import Proof, Rebuild
from lineage.signals.subject import Subject

MOST_COMPARED = 20
OF_ROWS = (Kind.FRESHNESS, Kind.JOB_FAILED, Kind.VOLUME, Kind.MISSING_ROWS)


class Survey(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    impact: Impact
    # Of each affected asset that can be held, those among them that it is made from.
    parents: dict[str, tuple[str, ...]]
    again: Reinvestigation | None = None
    recomputed: dict[str, Recomputation] = {}


def contamination_of(causes: Sequence[Cause], onset: int, last_good: int | None) -> Contamination:
    return Contamination(
        onset=onset,
        last_good=last_good,
        values=any(cause.kind not in OF_ROWS for cause in causes),
        rows=any(cause.kind in OF_ROWS or not cause.column for cause in causes),
        seen_by={cause.asset: kinds for cause in causes if (kinds := checks_that_see(cause)) is not None},
    )


def survey(
    reader: Investigator,
    diagnosis: Diagnosis,
    held: Sequence[Held],
    bad: Contamination,
    complaint: Complaint | None = None,
    *,
    aliases: Collection[str] = (),
    steps: Sequence[Rebuild] = (),
    progress: Progress = lambda step: None,
) -> Survey:
    """What is held is read even if no lineage leads to it any more."""
    known = {one.asset: one for one in held}
    active = [*(one.asset for one in held if not one.released), *aliases]
    # What was cleared is examined until the recall is closed, as a fault may return.
    is_open = bool(active) or any(one.revocable for one in held)
    cleared = {one.asset: one.clean_since for one in held}
    again = investigate_again(reader, diagnosis, complaint, cleared, progress) if is_open else None
    parts: list[Snapshot] = []
    impacts = []
    for cause in diagnosis.causes:
        also = () if parts else active
        below = read_downstream(
            reader.catalog,
            cause.asset,
            at=reader.clock(),
            policy=reader.policy.signals,
            progress=progress,
            signals=True,
            also=also,
        )
        parts.append(below)
        look = again.causes.get(cause.asset) if again else None
        as_it_is = replace(cause, column=None) if look and look.spoils_rows else cause
        impacts.append(radius_of_cause(reader.catalog, reader.policy, below, as_it_is, progress))
    # Last, so that a probe is dated as near as can be to when it ran. It sees a cause just as its diagnosis did.
    at = reader.clock()
    for cause in (one for one in diagnosis.causes if known[one.asset].clean_since is None):
        upstream = reader.observe(cause.asset, at=at)
        # Where no check can prove anything, a probe would only spend the budget.
        is_needless = bad.values and bad.seen_by.get(cause.asset) == frozenset()
        parts.append(upstream if is_needless else reader.probe_upstream(upstream))
    snapshot = _merge(parts, at)
    impact = combine(impacts)
    snapshot = replace(snapshot, reported_runs=reader.memory.reported_runs(snapshot.assets))
    graph = Graph(snapshot)
    parents = affected_parents(graph, {*known, *(one.asset for one in impact.assets if one.type != "dataJob")})
    suspect = (KnownIncident(urn, bad.onset, LATEST) for urn in parents)
    snapshot = replace(snapshot, known_incidents=tuple(sorted({*snapshot.known_incidents, *suspect})))
    if checked := _worth_probing(reader, graph, known, parents, bad):
        progress(f"Running the checks of {len(set(checked)):,} assets again")
    snapshot = reader.probe(snapshot, checked)
    found = Survey(snapshot, impact, parents, again)
    if not is_open or not _are_causes_clean(reader, found, held, bad, steps):
        return found
    vouched_for = {one.asset for one in held if one.is_cause or (one.clean_since is not None and not one.revocable)}
    compared = {urn: above for urn, above in parents.items() if urn not in vouched_for}
    proven = {urn for urn, since in cleared.items() if since is not None}
    return replace(found, recomputed=recompute_tables(reader, graph, diagnosis, compared, proven, progress))


def _are_causes_clean(
    reader: Investigator, found: Survey, held: Sequence[Held], bad: Contamination, steps: Sequence[Rebuild]
) -> bool:
    """Any of them. Comparing whole tables is costly, and proves nothing before then."""
    outcomes = verify(found.snapshot, reader.policy, held, bad, steps, again=found.again)
    return any(
        isinstance(outcomes[one.asset].verdict, Proof) if one.asset in outcomes else one.clean_since is not None
        for one in held
        if one.is_cause
    )


def _worth_probing(
    reader: Investigator, graph: Graph, held: Mapping[str, Held], affected: Collection[str], bad: Contamination
) -> list[str]:
    """Rounds repeat and probes have a budget, so a table is probed when first held, once it can be cleared,
    and, if it is a cause, in case it goes bad again.
    """
    causes = [one.asset for one in held.values() if one.is_cause]
    unrepaired = any(check.failures for urn in causes for one in graph.probes(urn)[-1:] for check in one.checks)
    wanted = []
    compared = []
    for urn in sorted(one for one in affected if one in graph.assets):
        hold = held.get(urn)
        if hold and hold.is_cause and hold.revocable and any(map(is_declared, hold.checks)):
            wanted.append(urn)
        if hold and (hold.clean_since is not None or unrepaired):
            continue
        if rule_for(reader.policy.assets, graph.assets[urn]).checks:
            wanted.append(urn)
        # Only its rows can back a run of dbt that DataHub alone knows of.
        elif hold and all(held[parent].released for parent in hold.parents if parent != urn):
            runs = recorded_runs(Subject(graph.assets[urn], graph, reader.policy))
            wanted += [urn] if runs and runs[-1].ended > bad.since and not graph.assets[urn].is_view else []
        if hold and not bad.values and all(held[parent].released for parent in hold.parents if parent != urn):
            compared.append(urn)
    return [*wanted, *(one for urn in compared[:MOST_COMPARED] for one in (urn, *graph.inputs(urn)))]


def _merge(parts: Sequence[Snapshot], at: int) -> Snapshot:
    """An asset is described as the first part has it, and observed as the last does."""
    merged = make_snapshot(
        root=parts[0].root,
        at=at,
        assets={one.urn: one for part in reversed(parts) for one in part.assets}.values(),
        edges=(one for part in parts for one in part.edges),
        column_edges={(one.upstream, one.downstream): one for part in parts for one in part.column_edges}.values(),
        histories={one.urn: one for part in parts for one in part.histories}.values(),
        gaps=(one for part in parts for one in part.gaps),
        complete=all(part.complete for part in parts),
    )
    probed = {one.asset: part for part in parts for one in part.probes}
    return replace(
        merged,
        probes=tuple(one for part in parts for one in part.probes if probed[one.asset] is part),
        known_incidents=tuple(sorted({one for part in parts for one in part.known_incidents})),
    )
