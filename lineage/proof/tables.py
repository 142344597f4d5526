"""Proof for an asset that stores rows: a check that would fail on the contamination, or a full rebuild."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.times import format_time, parse_time
from lineage.core.urns import name_of
from lineage.proof.dbt_runs import cite_success, recorded_runs
from lineage.proof.rechecks import has_failing_declared_check, is_statistical
from lineage.proof.result import Proof, Rebuild, Recheck
from lineage.signals.subject import Subject

Build = Literal["full", "incremental", "live"]

# They show what their parents hold. A BI tool's extract is a dataset in DataHub.
LIVE_TYPES = ("chart", "dashboard", "mlFeature", "mlPrimaryKey")
REPLACED_BY_EACH_RUN = ("table", "seed")
STORED_VIEWS = ("materialized_view", "dynamic_table")


def build_of(subject: Subject) -> Build:
    """A table is taken to keep its old rows unless something says otherwise."""
    asset = subject.asset
    if subject.rule.build:
        return subject.rule.build
    is_plain_view = asset.is_view and asset.materialization not in STORED_VIEWS
    has_no_rows = asset.is_semantic or asset.materialization == "semantic_view"
    if is_plain_view or has_no_rows or asset.type in LIVE_TYPES:
        return "live"
    return "full" if asset.materialization in REPLACED_BY_EACH_RUN or asset.type == "dataJob" else "incremental"


def full_rebuilds(subject: Subject, steps: Sequence[Rebuild], dbt_builds: Sequence[Rebuild]) -> list[Rebuild]:
    """Oldest first: by our own recovery steps, by dbt, and by the other runs that the catalog knows."""
    rebuilds = [write for write in (*steps, *dbt_builds) if write.full]
    # Unless the policy says otherwise, other jobs may append to a table that dbt replaces.
    if build_of(subject) == "full" and (subject.rule.build or subject.asset.type == "dataJob"):
        rebuilds += _rebuilds_by_other_jobs(subject)
    last_partial = _last_partial_write(steps)
    if last_partial is not None:
        rebuilds = [rebuild for rebuild in rebuilds if rebuild.started > last_partial]
    return sorted(rebuilds, key=lambda rebuild: (rebuild.ended, rebuild.started))


def _rebuilds_by_other_jobs(subject: Subject) -> Iterator[Rebuild]:
    dbt_runs = recorded_runs(subject)
    for runs in subject.runs.values():
        for run in runs:
            if run.outcome != "success" or run in dbt_runs:
                continue
            summary = f"A run that replaces all of {name_of(subject.urn)} started at {format_time(run.started)}"
            evidence = cite_success(subject.urn, run, summary)
            yield Rebuild(asset=subject.urn, started=run.started, ended=run.ended, full=True, evidence=evidence)


def prove_by_rebuild(rebuilds: Sequence[Rebuild], checks: Sequence[Recheck], inputs_clean: int) -> Proof | None:
    """A check that failed after a rebuild shows that it did not help."""
    last_bad = max((check.last_bad for check in checks), default=0)
    for rebuild in rebuilds:
        if rebuild.started >= inputs_clean and rebuild.ended >= last_bad:
            summary = f"It was rebuilt in full at {format_time(rebuild.ended)}, from parents that were clean by then."
            evidence = (rebuild.evidence, *_before_and_after(checks))
            return Proof(method="rebuild", summary=summary, evidence=evidence, clean_since=rebuild.ended)
    return None


def prove_by_catching_up(runs: Sequence[Rebuild], checks: Sequence[Recheck], inputs_clean: int) -> Proof | None:
    """For a stale table. It has no bad rows to replace, so any run that adds the missing ones will do."""
    proof = prove_by_rebuild(sorted(runs, key=lambda run: run.ended), checks, inputs_clean)
    if proof is None:
        return None
    summary = f"It never held the bad rows, and caught up at {format_time(proof.clean_since)}, from clean parents."
    return replace(proof, summary=summary)


def prove_by_check(
    checks: Sequence[Recheck],
    steps: Sequence[Rebuild],
    rebuilds: Sequence[Rebuild],
    *,
    after: int,
    live: bool = False,
    only_conclusive: bool = False,
) -> Proof | None:
    """The earliest proof from a check that passed after the repair, which was at `after`."""
    if has_failing_declared_check(checks):
        return None
    writes = (*steps, *rebuilds)
    last_partial = _last_partial_write(steps)
    if last_partial is not None:
        # Checks pass easily on a table that has lost its rows, so the repair is the write that brought them back.
        refills = [write.started for write in writes if write.started > last_partial]
        if not refills:
            return None
        after = max(after, min(refills))
    proofs = []
    for check in checks:
        proof = _prove_by_pass(check, checks, writes, after=after, live=live, only_conclusive=only_conclusive)
        if proof and _is_after_every_failure(proof.clean_since, checks):
            proofs.append(proof)
    return min(proofs, key=lambda proof: proof.clean_since, default=None)


def _prove_by_pass(
    check: Recheck,
    checks: Sequence[Recheck],
    writes: Sequence[Rebuild],
    *,
    after: int,
    live: bool,
    only_conclusive: bool,
) -> Proof | None:
    """The asset is clean from the pass on; or from the write before it, if nothing else can have repaired it."""
    if not check.after or check.passed_at is None:
        return None
    passed_at = check.passed_at if check.passed_at >= after else parse_time(check.after.at)
    if passed_at < after:
        return None
    write = _last_write_before_pass(check, writes, after=after, passed_at=passed_at)
    if not _is_pass_enough(check, write, live=live, only_conclusive=only_conclusive):
        return None
    return Proof(
        method="check",
        summary=f"{check.after.summary}. It had failed on the bad data.",
        evidence=(*([write.evidence] if write else ()), *_before_and_after(checks)),
        clean_since=write.ended if write and write.decisive else passed_at,
    )


def _last_write_before_pass(check: Recheck, writes: Sequence[Rebuild], *, after: int, passed_at: int) -> Rebuild | None:
    between = [write for write in writes if check.last_bad <= write.ended <= passed_at and write.started >= after]
    return max(between, key=lambda write: write.ended, default=None)


def _is_pass_enough(check: Recheck, write: Rebuild | None, *, live: bool, only_conclusive: bool) -> bool:
    """A pass that does not cover every row counts only if the asset stores no rows, or a write explains the pass."""
    if check.conclusive:
        return True
    if only_conclusive:
        return False
    return live or (write is not None and (write.full or is_statistical(check)))


def _is_after_every_failure(clean_since: int, checks: Sequence[Recheck]) -> bool:
    """A check that has passed since may have failed at that very moment. One that still fails may not."""
    return all(check.last_bad <= clean_since if check.after else check.last_bad < clean_since for check in checks)


def _last_partial_write(steps: Sequence[Rebuild]) -> int | None:
    return max((step.ended for step in steps if step.partial), default=None)


def _before_and_after(checks: Sequence[Recheck]) -> Iterator[Evidence]:
    return (result for check in checks if check.after for result in (check.before, check.after))
