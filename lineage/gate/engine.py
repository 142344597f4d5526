"""The verdict on a model, from two snapshots and its terms."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from lineage.core.graph import ANY
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import iso
from lineage.core.urns import entity_type, name_of, names
from lineage.gate.authors import attribute
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.drift import Drift, unprofiled
from lineage.gate.footprint import JOIN_KEY, RUN, Read, column_of
from lineage.gate.governance import governance_differences, hold_differences
from lineage.gate.policy import DRIFT, Terms
from lineage.gate.result import RULES, FindingKind, GateCoverage, GateError, GateFinding, GateResult, Verdict
from lineage.gate.rewiring import lineage_differences
from lineage.gate.schemas import schema_differences, unreadable_schemas

ACTIONS = ("block", "warn", "exempt")


def judge(baseline: Snapshot, snapshot: Snapshot, terms: Terms) -> GateResult:
    """What was found is listed even when the verdict is `error`."""
    comparison = Comparison(baseline, snapshot, terms)
    drift = Drift(comparison)
    detectors = governance_differences, schema_differences, lineage_differences
    differences = [*(one for detect in detectors for one in detect(comparison)), *drift.differences]
    findings = sorted(_topmost(filter(None, (_finding(comparison, one) for one in differences))), key=_rank)
    lost = any(one.kind == "asset_vanished" and one.action == "block" for one in findings)
    coverage = _coverage(comparison, drift)
    error = _why_no_verdict(comparison, blocked_by_loss=lost)
    if not error and not drift.profiled and (unseen := _finding(comparison, unprofiled(snapshot))):
        findings = sorted([*findings, unseen], key=_rank)
    counts = Counter(finding.action for finding in findings)
    verdict: Verdict = "error" if error else "block" if counts["block"] else "warn" if counts["warn"] else "clear"
    return GateResult(
        model=snapshot.root,
        verdict=verdict,
        summary=error.message if error else _summary(snapshot.root, verdict, findings),
        at=iso(snapshot.at),
        findings=tuple(findings),
        coverage=coverage,
        baseline_of=baseline.root,
        baseline_at=iso(baseline.at),
        snapshot=snapshot.digest(),
        error=error,
        rules=RULES,
    )


def without_baseline(snapshot: Snapshot, terms: Terms) -> GateResult:
    """There is nothing to compare with, but holds need no baseline and are listed."""
    comparison = Comparison(snapshot, snapshot, terms)
    holds = [_finding(comparison, difference) for difference in hold_differences(comparison)]
    findings = sorted(filter(None, holds), key=_rank)
    name = name_of(snapshot.root)
    message = f"{name} has no approved baseline, nor has its group. Propose one with `headwater gate baseline`."
    if any(finding.action == "block" for finding in findings):
        message = f"{_summary(snapshot.root, 'block', findings)} {message}"
    return GateResult(
        model=snapshot.root,
        verdict="error",
        summary=message,
        at=iso(snapshot.at),
        findings=tuple(findings),
        error=GateError("no_baseline", message),
        rules=RULES,
    )


def _finding(comparison: Comparison, difference: Difference) -> GateFinding | None:
    action = comparison.terms.action(difference.kind, certain=difference.certain)
    if action == "ignore":
        return None
    urn = difference.asset
    snapshot = comparison.now.snapshot
    # These are the same in each of the model's versions. A hold on one of them is not.
    place = "model" if urn == snapshot.root and difference.kind in ("lineage_changed", "unprofiled") else urn
    identity = "\n".join([difference.kind, place, difference.column or "", difference.identity])
    key = hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:12]
    until = max((one.until for one in snapshot.exemptions if one.finding == key and one.until > snapshot.at), default=0)
    steps, doubt = comparison.route(urn, difference.column)
    author, change = attribute(comparison, difference)
    before = comparison.was.get(urn)
    # If its dbt node lives on, the asset now goes by that one's URN.
    steps[0] = before.urn if before and difference.kind == "asset_vanished" else urn, steps[0][1]
    return GateFinding(
        id=key,
        kind=difference.kind,
        action="exempt" if until else action,
        asset=steps[0][0],
        column=difference.column,
        confidence="certain" if difference.certain else "probable",
        summary=difference.summary,
        path=tuple(asset for asset, _ in steps),
        path_columns=tuple(column for _, column in steps),
        doubt=doubt,
        changed_by=author,
        change=change,
        owners=comparison.asset(urn).owners or (before.owners if before and comparison.has_vanished(urn) else ()),
        evidence=(difference.evidence,),
        exempt_until=iso(until) if until else None,
        incident=difference.incident,
    )


def _topmost(findings: Iterable[GateFinding]) -> list[GateFinding]:
    """Drift shows in every table below the one where it entered, and is one finding."""
    kept = []
    below = set[tuple[str, str, str | None]]()
    for one in sorted(findings, key=lambda one: -len(one.path)):
        if one.kind in DRIFT and (one.kind, one.asset, one.column) in below:
            continue
        kept.append(one)
        below.update((one.kind, *step) for step in zip(one.path[1:], one.path_columns[1:], strict=True))
    return kept


def _rank(finding: GateFinding) -> tuple[object, ...]:
    """Within a kind the farthest comes first, since that is where it began."""
    kind = get_args(FindingKind).index(finding.kind)
    return ACTIONS.index(finding.action), kind, -len(finding.path), finding.asset, finding.column or "", finding.id


def _summary(model: str, verdict: Verdict, findings: Sequence[GateFinding]) -> str:
    name = name_of(model)
    counted = [one for one in findings if one.action != "exempt"]
    if not counted:
        exempt = f", apart from {len(findings):,} exempt finding{'s' * (len(findings) > 1)}" if findings else ""
        return f"Nothing that {name} reads was found to differ from its baseline{exempt}."
    more = f", and {len(counted) - 1:,} more finding{'s' * (len(counted) > 2)}" if len(counted) > 1 else ""
    return f"{name} {'is blocked' if verdict == 'block' else 'may ship, with a warning'}: {counted[0].summary}{more}."


def _why_no_verdict(comparison: Comparison, *, blocked_by_loss: bool) -> GateError | None:
    snapshot = comparison.now.snapshot
    name = name_of(snapshot.root)
    if not snapshot.complete:
        where = "".join(f" {name_of(gap.asset)}: {gap.reason}" for gap in snapshot.gaps[:3])
        return GateError("walk_incomplete", f"The walk above {name} was cut off.{where}")
    tables = (comparison.asset(one.asset) for one in comparison.new.walk.visited)
    if not any(one.type == "dataset" and one.presence == "present" for one in tables) and not blocked_by_loss:
        advice = "Link it to its features, training job or training run in DataHub."
        return GateError("empty_footprint", f"DataHub shows no table that {name} is made from. {advice}")
    if unreadable := unreadable_schemas(comparison):
        return GateError("schema_unavailable", f"DataHub no longer has the columns and types of {names(unreadable)}.")
    return None


def _coverage(comparison: Comparison, drift: Drift) -> GateCoverage:
    unread = {
        urn: tuple(sorted(name for name in columns if (urn, name) not in drift.profiled))
        for urn, columns in sorted(comparison.columns.items())
    }
    return GateCoverage(
        columns=sum(map(len, comparison.columns.values())),
        profiled=len(drift.profiled),
        assets=sum(entity_type(urn) != RUN for urn in comparison.columns) - 1,
        complete=comparison.now.snapshot.complete,
        uninspected={urn: columns for urn, columns in unread.items() if columns},
        gaps=tuple(sorted({*comparison.now.snapshot.gaps, *drift.gaps, *_gaps(comparison)})),
    )


def _gaps(comparison: Comparison) -> Iterator[Gap]:
    for urn, columns in comparison.columns.items():
        asset = comparison.asset(urn)
        listed = {one.name for side in (asset, comparison.was.get(urn, asset)) for one in side.columns}
        if asset.columns and (absent := sorted(set(columns) - listed)):
            yield Gap(urn, f"The model is said to read columns that it does not have: {', '.join(absent[:10])}.")
        if asset.presence in ("missing", "deleted"):
            if not comparison.has_vanished(urn):
                yield Gap(urn, "It is linked, but is not in DataHub.")
        elif asset.type == "dataset" and not asset.columns and (columns or Read(urn, ANY) in comparison.walk):
            yield Gap(urn, "DataHub has no schema of it, so a change to its columns cannot be seen.")
        elif asset.type == "dataset" and comparison.new.inputs(urn):
            loose = [name for name in columns if all(one.asset == urn for one in _sources(comparison, urn, name))]
            if loose:
                yield Gap(urn, f"No lineage says where these columns come from: {', '.join(sorted(loose)[:10])}.")
        elif asset.type == "mlFeature" and all(entity_type(one) == JOIN_KEY for one in comparison.new.inputs(urn)):
            yield Gap(urn, "DataHub names no source of this feature.")
        elif asset.type == JOIN_KEY and not comparison.new.inputs(urn):
            yield Gap(urn, "DataHub names no source of this join key.")


def _sources(comparison: Comparison, urn: str, column: str) -> list[Read]:
    then, now = comparison.sources(column_of(urn, column))
    return [*then, *now]
