"""Which proofs can clear a held table, view, job or dashboard, and which of them it has."""

from collections.abc import Sequence

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.reproduce import show_holds
from lineage.core.times import format_time, iso
from lineage.core.titles import title_of
from lineage.core.urns import names
from lineage.proof.case import Held
from lineage.proof.dbt_runs import DbtRuns, judge_dbt_runs, uploaded_runs
from lineage.proof.parity import lacks_rows, prove_by_parity
from lineage.proof.progress import Progress
from lineage.proof.rechecks import INVESTIGATION_KEY, has_failing_declared_check, is_declared
from lineage.proof.result import Proof, Rebuild, Recheck
from lineage.proof.tables import build_of, full_rebuilds, prove_by_catching_up, prove_by_check, prove_by_rebuild
from lineage.signals import skips
from lineage.signals.subject import Subject

MAX_PARENTS_CITED = 10


class HeldDataset:
    """Any held asset but a model or a deployment, once the assets upstream of it have been judged."""

    def __init__(self, progress: Progress, subject: Subject, held: Held, checks: Sequence[Recheck]) -> None:
        urn = held.asset
        self.progress = progress
        self.subject = subject
        self.checks = checks
        self.urn = urn
        self.is_cause = held.is_cause
        self.build = build_of(subject)
        self.steps = progress.steps[urn]
        self.recomputed = progress.recomputed.get(urn)
        self.second_look = progress.second_look(urn)
        # Each is None while one of them is not clean.
        self.causes_clean_since = progress.causes_clean_since(urn)
        self.inputs_clean_since = progress.inputs_clean_since(urn)
        # Only some kinds of check can see its fault, or none can.
        self.is_fault_hidden = progress.kinds_that_see_fault(held) is not None

    @property
    def inputs(self) -> list[str]:
        """Its held parents, or the causes upstream if it has none."""
        return self.progress.parents(self.urn) or sorted(self.progress.upstream_causes[self.urn])

    @property
    def can_catch_up(self) -> bool:
        """Whether an ordinary run repairs it. Only dbt's runs are known to backfill the days that they missed."""
        is_stale = self.progress.staleness(self.urn) is not None
        return is_stale and self.subject.asset.materialization in skips.BUILT_BY_DBT

    def dbt_runs(self) -> DbtRuns:
        # A metric can be off because the table was emptied, but a test that failed had rows to fail on.
        failures = [check.last_bad for check in self.checks if check.key.startswith(Kind.ASSERTION_FAILED)]
        runs = judge_dbt_runs(
            self.subject,
            self.steps,
            good_until=self.progress.bad.since,
            last_bad=max(failures, default=0),
            is_full=self.build == "full",
        )
        # An investigation that passes has examined the rows themselves.
        is_examined = any(check.key == INVESTIGATION_KEY and check.after for check in self.checks)
        return runs._replace(complete_since=0) if is_examined else runs

    def find_proof(self) -> Proof | None:
        """A recomputation of its rows, where one counts, overrules the records of its runs and checks."""
        # A recomputation tolerates the lack of today's rows, which may be all that a stale table lacks.
        stale = self.progress.staleness(self.urn)
        if stale and stale.is_unbuilt:
            return None
        by_records = self._prove_by_records()
        recomputed = self.recomputed
        if recomputed is None or self.is_cause or self.inputs_clean_since is None:
            return by_records
        if not recomputed.agrees or self._shows_symptom() or has_failing_declared_check(self.checks):
            return None
        return Proof(
            method="recomputation",
            summary=f"{recomputed.evidence.summary}, which are clean.",
            evidence=(recomputed.evidence, *(by_records.evidence if by_records else ())),
            clean_since=min(by_records.clean_since, recomputed.at) if by_records else recomputed.at,
        )

    def _shows_symptom(self) -> bool:
        """If the incident's number is still wrong though every table agrees, the fault has not been understood."""
        again = self.progress.again
        return again is not None and self.urn == again.asset and bool(again.symptom)

    def _prove_by_records(self) -> Proof | None:
        """The earliest proof that its checks, runs and row counts give."""
        if self.causes_clean_since is None or self._may_still_hold_fault():
            return None
        dbt_builds, complete_since = self.dbt_runs()
        if complete_since is None:
            # Its last run may have emptied it, and every test passes on an empty table.
            return self._prove_by_parity()
        rebuilds = full_rebuilds(self.subject, self.steps, dbt_builds)
        proofs = [self._prove_by_check(rebuilds, after=max(self.causes_clean_since, complete_since))]
        if self.inputs_clean_since is not None and not self.is_cause:
            since = max(self.inputs_clean_since, complete_since)
            if self.build == "live":
                proofs.append(self._prove_by_parents(self.inputs_clean_since))
            else:
                proofs.append(prove_by_rebuild(rebuilds, self.checks, since))
            if self.can_catch_up:
                proofs.append(prove_by_catching_up([*dbt_builds, *uploaded_runs(self.subject)], self.checks, since))
        proofs.append(self._prove_by_parity())
        return min(filter(None, proofs), key=lambda proof: proof.clean_since, default=None)

    def _may_still_hold_fault(self) -> bool:
        again = self.progress.again
        bad = self.progress.bad
        # A view between the cause and the symptom stores nothing, so the fault is not kept there.
        is_view = self.build == "live" and self.subject.asset.type == "dataset"
        is_view_on_the_way = is_view and again is not None and self.urn != again.asset
        if self.urn in self.progress.suspected and not is_view_on_the_way:
            return True
        return self.is_cause and not bad.values and lacks_rows(self.progress.graph, self.urn, bad.since)

    def _prove_by_check(self, rebuilds: Sequence[Rebuild], *, after: int) -> Proof | None:
        # A check may see one contamination and not another, so it must have only one left to speak for.
        cause_count = len(self.progress.upstream_causes[self.urn]) + self.is_cause
        is_only_cause_left = self.is_cause and self.inputs_clean_since is not None
        if cause_count != 1 and not is_only_cause_left:
            return None
        # A parent that still fails would contaminate it again.
        if any(self.progress.is_failing(parent) for parent in self.progress.parents(self.urn)):
            return None
        is_live_cause = self.build == "live" and self.is_cause
        return prove_by_check(
            self.checks, self.steps, rebuilds, after=after, live=is_live_cause, only_conclusive=self.is_fault_hidden
        )

    def _prove_by_parity(self) -> Proof | None:
        bad = self.progress.bad
        # Equal counts show that a copy has its rows back, but not that the totals made from them are right again.
        counts_suffice = not bad.values and (self.is_cause or not self.is_fault_hidden)
        if self.inputs_clean_since is None or not counts_suffice or self._still_fails():
            return None
        return prove_by_parity(self.progress.graph, self.urn, bad.since)

    def _still_fails(self) -> bool:
        """An investigation that could not examine the asset does not count as a failure."""
        if self.second_look and self.second_look.fails:
            return True
        return any(not check.after for check in self.checks if check.key != INVESTIGATION_KEY)

    def _prove_by_parents(self, inputs_clean_since: int) -> Proof | None:
        """For an asset that stores no rows."""
        failing = [check for check in self.checks if not check.after]
        if any(check.last_bad > inputs_clean_since or is_declared(check) for check in failing):
            return None
        evidence = tuple(self._cite_release(parent) for parent in self.inputs[:MAX_PARENTS_CITED])
        summary = f"It stores no data, and what it shows is clean: {names(self.inputs, titles=self.progress.titles)}."
        return Proof(method="parents", summary=summary, evidence=evidence, clean_since=inputs_clean_since)

    def _cite_release(self, parent: str) -> Evidence:
        since = self.progress.clean_since[parent]
        summary = f"{title_of(parent, self.progress.titles)} has been clean since {format_time(since)}"
        return Evidence(parent, "hold", "state", "released", "released", show_holds(parent), summary, iso(since))
