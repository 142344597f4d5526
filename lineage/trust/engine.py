"""The trust grade of a snapshot's root, over everything upstream of it."""

from collections.abc import Callable, Iterator, Sequence

from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.times import iso
from lineage.core.walk import Walk
from lineage.trust.facts import DESCRIBED_IN, Facts
from lineage.trust.policy import TrustPolicy
from lineage.trust.remedies import remedies
from lineage.trust.result import Check, Deduction, Trust, counted
from lineage.trust.rubric import Tally

SUMMARIES: dict[Check, str] = {
    "sensitive_unowned": "Sensitive and unowned: {upstream}.",
    "ownership": "No owner: {share}.",
    "documentation": "No description: {share}.",
    "unhealthy": "An active incident, a failing assertion or a hold: {assets}.",
    "no_lineage": "No upstream lineage.",
    "no_steward": "Sensitive, with no data steward.",
}


def grade(snapshot: Snapshot, policy: TrustPolicy) -> Trust:
    graph = Graph(snapshot)
    facts = Facts(snapshot, policy)
    root, *reached = (graph.assets[urn] for urn in Walk([snapshot.root], graph.parents).visited)
    # A training run joins a model to its data, and DataHub gives it no owner or description.
    upstream = [asset for asset in reached if asset.type in DESCRIBED_IN]
    judged = [asset for asset in upstream if asset.presence != "restricted"]
    asked: dict[Check, tuple[Callable[[Asset], Iterator[Evidence]], Sequence[Asset]]] = {
        "sensitive_unowned": (facts.sensitive_unowned, judged),
        "ownership": (facts.unowned, judged),
        "documentation": (facts.undescribed, judged),
        "unhealthy": (facts.unhealthy, [root, *upstream]),
        "no_lineage": (facts.no_lineage, [] if upstream else [root]),
        "no_steward": (facts.no_steward, [root]),
    }
    cited = {check: tuple(item for one in assets for item in cite(one)) for check, (cite, assets) in asked.items()}
    faulty = {check: list(dict.fromkeys(item.asset for item in items)) for check, items in cited.items()}
    tally = Tally(judged=len(judged), **{str(check): len(urns) for check, urns in faulty.items()})
    doubts = tuple(_doubts(snapshot, bool(upstream)))
    return Trust(
        asset=root.urn,
        aliases=root.aliases,
        score=tally.score,
        grade=tally.grade,
        capped=tally.grade != tally.earned,
        unverified=bool(doubts),
        doubts=doubts,
        complete=snapshot.complete,
        upstream=len(upstream),
        findings=tuple(_deduction(check, tally, items) for check, items in cited.items() if items),
        fix_first=remedies(tally, faulty),
        gaps=tuple(sorted({*snapshot.gaps, *snapshot.left_out})),
        at=iso(snapshot.at),
        snapshot=snapshot.digest(),
    )


def _deduction(check: Check, tally: Tally, evidence: tuple[Evidence, ...]) -> Deduction:
    assets: int = getattr(tally, check)
    summary = SUMMARIES[check].format(
        assets=counted(assets, "asset"),
        upstream=counted(assets, "upstream asset"),
        share=f"{assets:,} of {counted(tally.judged, 'upstream asset')}",
    )
    return Deduction(check=check, penalty=tally.penalties[check], summary=summary, assets=assets, evidence=evidence)


def _doubts(snapshot: Snapshot, has_lineage: bool) -> Iterator[str]:
    if not snapshot.complete:
        yield "Part of the chain could not be read."
    if snapshot.left_out:
        yield "Part of the chain was left out, as asked."
    if not has_lineage:
        yield "Nothing is known of where its data comes from."
