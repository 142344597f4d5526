"""For a recall: compares each held table with what its SQL gives now, from the causes downstream."""

from collections.abc import Collection, Mapping, Sequence

from lineage.core.errors import AssetUnknown
from lineage.core.evidence import Recomputation
from lineage.core.graph import Graph
from lineage.core.times import parse_time
from lineage.core.urns import name_of
from lineage.core.walk import components
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.policy import warehouse_for
from lineage.investigation.repairs.row_comparison import Contamination
from lineage.investigation.series.days import parse_day

MAX_RECOMPUTED_TABLES = 100


def recompute_tables(
    reader: Investigator,
    graph: Graph,
    diagnosis: Diagnosis,
    parents: Mapping[str, Sequence[str]],
    cleared: Collection[str],
    progress: Progress,
) -> dict[str, Recomputation]:
    """`parents` has each asset's affected parents. Tables below one that differs are skipped: a match proves nothing.

    Tables that are already `cleared` may lag behind their inputs, so they count as wrong only if they are far off.
    """
    spoilt = spoilt_by(diagnosis)
    results: dict[str, Recomputation] = {}
    blocked: set[str] = set()
    for urn in _upstream_first(parents):
        if blocked.intersection(parents[urn]):
            blocked.add(urn)
        elif _is_stored_table(reader, graph, urn) and _is_within_limit(urn, results, cleared):
            progress(f"Comparing {name_of(urn)} with its SQL")
            if result := _recompute(reader, urn, spoilt):
                results[urn] = result
                is_wrong = result.is_far_off if urn in cleared else not result.agrees
                if is_wrong:
                    blocked.add(urn)
    return results


def _upstream_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    groups = components(sorted(parents), lambda urn: [parent for parent in parents[urn] if parent in parents])
    return [urn for group in groups for urn in sorted(group)]


def _is_within_limit(urn: str, recomputed: Collection[str], cleared: Collection[str]) -> bool:
    """Cleared tables have a limit of their own, so that they do not use up the limit of those still held."""
    same_group = [other for other in recomputed if (other in cleared) == (urn in cleared)]
    return len(same_group) < MAX_RECOMPUTED_TABLES


def _is_stored_table(reader: Investigator, graph: Graph, urn: str) -> bool:
    asset = graph.assets.get(urn)
    if asset is None or asset.type != "dataset" or asset.presence != "present":
        return False
    is_computed_on_read = asset.materialization == "ephemeral" or (
        asset.is_view and asset.materialization in ("", "view")
    )
    return not is_computed_on_read and warehouse_for(reader.warehouses, asset) is not None


def _recompute(reader: Investigator, urn: str, spoilt: Contamination) -> Recomputation | None:
    try:
        return reader.recompute(urn, spoilt)
    except AssetUnknown:
        return None


def spoilt_by(diagnosis: Diagnosis) -> Contamination:
    days = [cause.finding.days if cause.finding else () for cause in diagnosis.causes]
    first_day = min(parse_day(min(cause_days)) for cause_days in days) if all(days) else None
    return Contamination([cause.asset for cause in diagnosis.causes], first_day, parse_time(diagnosis.at))
