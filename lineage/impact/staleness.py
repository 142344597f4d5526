"""Marking the assets of a blast radius that only lack recent data."""

from collections.abc import Mapping

from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.walk import components
from lineage.impact.parents import affected_parents
from lineage.impact.result import Impact
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.skips import Untouched, untouched_cause, untouched_reader
from lineage.signals.subject import Subject


def mark_stale(impact: Impact, graph: Graph, policy: DiagnosisPolicy, last_good: int) -> Impact:
    """`graph` is what lies below the one cause of `impact`, with the histories of the models that dbt skipped."""
    root = impact.asset
    parents = affected_parents(
        graph, {root, *(consumer.asset for consumer in impact.assets if consumer.type != "dataJob")}
    )
    untouched_by_asset: dict[str, Untouched | None] = {}
    for group in components(sorted(parents), parents.__getitem__):
        for urn in sorted(group):
            subject = Subject(graph.assets[urn], graph, policy)
            parent_states = [untouched_by_asset.get(parent) for parent in parents[urn]]
            untouched_by_asset[urn] = (
                untouched_cause(subject, last_good) if urn == root else untouched_reader(subject, parent_states)
            )
    return replace(
        impact,
        assets=tuple(
            replace(consumer, stale=_summary(untouched_by_asset, consumer.asset)) for consumer in impact.assets
        ),
    )


def _summary(untouched_by_asset: Mapping[str, Untouched | None], urn: str) -> str:
    untouched = untouched_by_asset.get(urn)
    return untouched.summary if untouched else ""
