"""The verdict on a model, from two snapshots and its terms."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from lineage.core.graph import ANY
from lineage.core.snapshot import Asset, Gap, Snapshot
from lineage.core.times import iso
from lineage.core.urns import entity_type, name_of, names
from lineage.gate.authors import find_author
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.drift import Drift, unprofiled
from lineage.gate.footprint import JOIN_KEY, RUN, Read, column_of
from lineage.gate.governance import governance_differences, hold_differences
from lineage.gate.lineage_changes import lineage_differences
from lineage.gate.policy import DRIFT, Terms
from lineage.gate.result import RULES, FindingKind, GateCoverage, GateError, GateFinding, GateResult, Verdict
from lineage.gate.schemas import schema_differences, unreadable_schemas

ACTIONS = ("block", "warn", "exempt")


def judge(baseline: Snapshot, snapshot: Snapshot, terms: Terms) -> GateResult:
    """What was found is listed even when the verdict is `error`."""
    comparison = Comparison(baseline, snapshot, terms)
    drift = Drift(comparison)
    differences = [
        *governance_differences(comparison),
        *schema_differences(comparison),
        *lineage_differences(comparison),
        *drift.differences,
    ]
    findings = sorted(_without_repeated_drift(_findings(comparison, differences)), key=_rank)
    lost = any(finding.kind == "asset_vanished" and finding.action == "block" for finding in findings)
    coverage = _coverage(comparison, drift)
    error = _why_no_verdict(comparison, blocked_by_loss=lost)
    if not error and not drift.profiled:
        findings = sorted(findings + _findings(comparison, [unprofiled(snapshot)]), key=_rank)
    verdict: Verdict = "error" if error else _verdict_of(findings)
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
    findings = sorted(_findings(comparison, hold_differences(comparison)), key=_rank)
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


def _verdict_of(findings: Sequence[GateFinding]) -> Verdict:
    actions = {finding.action for finding in findings}
    if "block" in actions:
        return "block"
    return "warn" if "warn" in actions else "clear"


def _findings(comparison: Comparison, differences: Iterable[Difference]) -> list[GateFinding]:
    """One for each difference that the policy does not ignore."""
    findings = [_finding(comparison, difference) for difference in differences]
    return [finding for finding in findings if finding]


def _finding(comparison: Comparison, difference: Difference) -> GateFinding | None:
    action = comparison.terms.action(difference.kind, certain=difference.certain)
    if action == "ignore":
        return None
    urn = difference.asset
    finding_id = _finding_id(difference, model=comparison.now.snapshot.root)
    until = _exempt_until(comparison.now.snapshot, finding_id)
    steps, doubt = comparison.route(urn, difference.column)
    author, change = find_author(comparison, difference)
    before = comparison.was.get(urn)
    if before and difference.kind == "asset_vanished":
        # If its dbt node lives on, the asset now has that node's URN. The finding names the table that is gone.
        steps[0] = (before.urn, steps[0][1])
    return GateFinding(
        id=finding_id,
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
        owners=_owners_of(comparison, urn),
        evidence=(difference.evidence,),
        exempt_until=iso(until) if until else None,
        incident=difference.incident,
    )


def _finding_id(difference: Difference, *, model: str) -> str:
    # These two kinds keep their id in each version of the model. A hold on one version does not.
    is_of_every_version = difference.asset == model and difference.kind in ("lineage_changed", "unprofiled")
    place = "model" if is_of_every_version else difference.asset
    identity = "\n".join([difference.kind, place, difference.column or "", difference.identity])
    return hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:12]


def _exempt_until(snapshot: Snapshot, finding_id: str) -> int:
    """0 if no exemption is in force."""
    ends = [exemption.until for exemption in snapshot.exemptions if exemption.finding == finding_id]
    return max((until for until in ends if until > snapshot.at), default=0)


def _owners_of(comparison: Comparison, urn: str) -> tuple[str, ...]:
    """An asset that has vanished keeps the owners that it had in the baseline."""
    if owners := comparison.asset(urn).owners:
        return owners
    return comparison.was[urn].owners if comparison.has_vanished(urn) else ()


def _without_repeated_drift(findings: Iterable[GateFinding]) -> list[GateFinding]:
    """Drift shows in every table downstream of where it entered. Only the finding farthest upstream is kept."""
    kept = []
    downstream = set[tuple[str, str, str | None]]()
    for finding in sorted(findings, key=lambda finding: -len(finding.path)):
        if finding.kind in DRIFT and (finding.kind, finding.asset, finding.column) in downstream:
            continue
        kept.append(finding)
        downstream.update(
            (finding.kind, *step) for step in zip(finding.path[1:], finding.path_columns[1:], strict=True)
        )
    return kept


def _rank(finding: GateFinding) -> tuple[object, ...]:
    """Within a kind the farthest comes first, since that is where it began."""
    kind = get_args(FindingKind).index(finding.kind)
    return ACTIONS.index(finding.action), kind, -len(finding.path), finding.asset, finding.column or "", finding.id


def _summary(model: str, verdict: Verdict, findings: Sequence[GateFinding]) -> str:
    name = name_of(model)
    counted = [finding for finding in findings if finding.action != "exempt"]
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
    assets = (comparison.asset(read.asset) for read in comparison.new.walk.visited)
    reads_a_table = any(asset.type == "dataset" and asset.presence == "present" for asset in assets)
    if not reads_a_table and not blocked_by_loss:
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
        gaps=tuple(sorted({*comparison.now.snapshot.gaps, *drift.gaps, *_lineage_gaps(comparison)})),
    )


def _lineage_gaps(comparison: Comparison) -> Iterator[Gap]:
    for urn, columns in comparison.columns.items():
        asset = comparison.asset(urn)
        before = comparison.was.get(urn, asset)
        listed = {column.name for column in (*asset.columns, *before.columns)}
        absent = sorted(set(columns) - listed)
        if asset.columns and absent:
            yield Gap(urn, f"The model is said to read columns that it does not have: {', '.join(absent[:10])}.")
        if reason := _why_untraceable(comparison, asset):
            yield Gap(urn, reason)


def _why_untraceable(comparison: Comparison, asset: Asset) -> str | None:
    if asset.presence in ("missing", "deleted"):
        return None if comparison.has_vanished(asset.urn) else "It is linked, but is not in DataHub."
    if asset.type == "dataset":
        return _why_table_is_untraceable(comparison, asset)
    if asset.type == "mlFeature" and all(entity_type(urn) == JOIN_KEY for urn in comparison.new.inputs(asset.urn)):
        return "DataHub names no source of this feature."
    if asset.type == JOIN_KEY and not comparison.new.inputs(asset.urn):
        return "DataHub names no source of this join key."
    return None


def _why_table_is_untraceable(comparison: Comparison, table: Asset) -> str | None:
    urn = table.urn
    columns = comparison.columns[urn]
    if not table.columns and (columns or Read(urn, ANY) in comparison.walk):
        return "DataHub has no schema of it, so a change to its columns cannot be seen."
    if not comparison.new.inputs(urn):
        return None
    untraced = sorted(name for name in columns if not _has_upstream_source(comparison, urn, name))
    return f"No lineage says where these columns come from: {', '.join(untraced[:10])}." if untraced else None


def _has_upstream_source(comparison: Comparison, urn: str, column: str) -> bool:
    then, now = comparison.sources(column_of(urn, column))
    return any(source.asset != urn for source in (*then, *now))
