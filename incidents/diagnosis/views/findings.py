"""A diagnosis, arranged for reading. A walk can cover 100,000 assets, so long lists are cut, and say by how much."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from incidents.models import Hold
from lineage.core.evidence import Evidence
from lineage.core.snapshot import Gap
from lineage.diagnosis.result import Cause, Diagnosis, Rejected
from lineage.impact.result import Consumer, Impact
from lineage.proof.result import Recheck
from lineage.reports.explanation import CauseExplanation, Explanation, cost_sentence, explain

MAX_LISTED = 25
MAX_PROOF_PREVIEW = 4

Item = TypeVar("Item")


class TruncatedList(Struct, Generic[Item], frozen=True):
    """The first items of a list, and how many it has in all."""

    shown: Sequence[Item]
    total: int

    def __bool__(self) -> bool:
        return self.total > 0

    @property
    def more(self) -> int:
        return self.total - len(self.shown)


class Findings(Struct, frozen=True, kw_only=True):
    diagnosis: Diagnosis
    explanation: Explanation
    explained: TruncatedList[CauseExplanation]
    cost: str
    # Each with what the catalog says about it, once that has been read.
    causes: TruncatedList[tuple[Cause, Mapping[str, Any] | None]]
    passed_through: TruncatedList[Rejected]
    unrelated: TruncatedList[Rejected]
    # Each reason with its assets, the commonest first.
    gaps: TruncatedList[tuple[str, TruncatedList[str]]]


class Radius(Struct, frozen=True):
    impact: Impact
    owners: TruncatedList[tuple[str, TruncatedList[Consumer]]]
    spared: TruncatedList[str]
    gaps: TruncatedList[Gap]


def radius(impact: Impact) -> Radius:
    owners = [(owner, truncate_list(consumers)) for owner, consumers in impact.by_owner().items()]
    return Radius(impact, truncate_list(owners), truncate_list(impact.spared), truncate_list(impact.gaps))


class Proven(Struct, frozen=True):
    checks: Sequence[Recheck]
    evidence: Sequence[Evidence]
    more: int


def proof_of(hold: Hold, whole: bool) -> Proven:
    """Its checks, and the evidence that they do not already show."""
    shown = {item for check in hold.rechecks for item in (check.before, check.after)}
    all_evidence = hold.proven.evidence if hold.proven else ()
    evidence = [item for item in all_evidence if item not in shown]
    limit = None if whole else MAX_PROOF_PREVIEW
    checks = hold.rechecks[:limit]
    listed = evidence[:limit]
    return Proven(checks, listed, len(hold.rechecks) + len(evidence) - len(checks) - len(listed))


def truncate_list(items: Sequence[Item]) -> TruncatedList[Item]:
    return TruncatedList(items[:MAX_LISTED], len(items))


def findings(diagnosis: Diagnosis, context: Sequence[Mapping[str, Any]] = ()) -> Findings:
    context_by_asset = {entry["asset"]: entry for entry in context}
    by_reason = defaultdict(list)
    for gap in diagnosis.coverage.gaps:
        by_reason[gap.reason].append(gap.asset)
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    explanation = explain(diagnosis)
    return Findings(
        diagnosis=diagnosis,
        explanation=explanation,
        explained=truncate_list(explanation.causes),
        cost=cost_sentence(diagnosis.cost) if diagnosis.cost else "",
        causes=truncate_list([(cause, context_by_asset.get(cause.asset)) for cause in diagnosis.causes]),
        passed_through=truncate_list([suspect for suspect in diagnosis.rejected if suspect.on_path]),
        unrelated=truncate_list([suspect for suspect in diagnosis.rejected if not suspect.on_path]),
        gaps=truncate_list([(reason, truncate_list(assets)) for reason, assets in groups]),
    )
